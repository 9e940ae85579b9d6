<?xml version="1.0" encoding="utf-8"?>
<testsuite name="{{ name }}" tests="{{ checks | length }}" failures="{{ failures }}" errors="0">
{%- for check in checks %}
  <testcase classname="hil.{{ name }}" name="{{ check.name }}">
    {%- if not check.passed %}<failure message="{{ check.detail }}"/>{% endif -%}
    <system-out>{{ check.detail }}</system-out></testcase>
{%- endfor %}
</testsuite>
