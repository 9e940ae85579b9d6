// Building the page. Users' text only ever reaches it as a text node or a property.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child));
  return node;
}

const note = (text) => text && element("small", {}, text);
const jpegUrl = (base64) => "data:image/jpeg;base64," + base64;
const picture = (base64, alt) => base64 && element("img", { src: jpegUrl(base64), alt });
const button = (text, onclick, properties) => element("button", { onclick, ...properties }, text);
const percent = (share) => Math.round(100 * share) + "%";
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function announce(text) {
  $("message").textContent = text;
  $("message").hidden = !text;
}

function download(name, content, type) {
  element("a", { href: URL.createObjectURL(new Blob([content], { type })), download: name }).click();
}
