// The reviewed list, for other people: every contact but those that were rejected or failed.

const EXPORT_COLUMNS = [...data.columns.filter((name) => name !== "error"), "verdict", "comment"];
const KML = "http://www.opengis.net/kml/2.2";
const SHEET_STYLE = `body { margin: 16px; font: 13px/1.4 system-ui, sans-serif; }
table { width: 100%; border-collapse: collapse; } tr { break-inside: avoid; }
th, td { padding: 6px; border-bottom: 1px solid #999; text-align: left; vertical-align: top; overflow-wrap: anywhere; }
img { width: 120px; height: 120px; object-fit: contain; } small { display: block; color: #555; }`;

const delivered = () => contacts.filter((contact) => !contact.row.error && verdictOf(contact) !== "rejected");

function reviewedRow(contact) {
  const row = { ...contact.row, label: labelOf(contact), verdict: verdictOf(contact) ?? "unreviewed", comment: commentOf(contact) };
  // These speak of the name that the reviewer has just replaced.
  if (row.verdict === "renamed") row.confidence = row.example = row.reason = null;
  return Object.fromEntries(EXPORT_COLUMNS.map((name) => [name, row[name] ?? null]));
}

function asCsv(rows) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = /^ *[=+\-@\t\r]/.test(value) ? "'" + value : value; // or a spreadsheet would run it
    return `"${text.replaceAll('"', '""')}"`;
  };
  const lines = [EXPORT_COLUMNS, ...rows.map((row) => Object.values(row).map(cell))];
  return "\ufeff" + lines.map((cells) => cells.join(",") + "\r\n").join("");
}

function asGeoJson(rows) {
  const features = rows.map(({ latitude, longitude, ...properties }) => ({
    type: "Feature",
    id: properties.id,
    geometry: latitude === null ? null : { type: "Point", coordinates: [longitude, latitude] },
    properties,
  }));
  return JSON.stringify({ type: "FeatureCollection", features }, null, 1);
}

function asKml(rows) {
  const file = document.implementation.createDocument(KML, "kml");
  const add = (parent, path, text = "") => {
    for (const tag of path.split("/")) parent = parent.appendChild(file.createElementNS(KML, tag));
    parent.append(String(text).toWellFormed().replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, "\ufffd"));
    return parent;
  };
  const folder = add(file.documentElement, "Document");
  add(folder, "name", "EchoSight: reviewed contacts");
  // A balloon is HTML, and the default one would pour names and data into it unescaped.
  add(folder, "Style/BalloonStyle/text", "$[description]").parentNode.parentNode.setAttribute("id", "plain");
  for (const row of rows.filter(({ latitude }) => latitude !== null)) {
    const mark = add(folder, "Placemark"), known = Object.entries(row).filter(([, value]) => value !== null);
    add(mark, "name", `${row.number} ${row.label ?? "unknown"}`);
    add(mark, "description", known.map(([name, value]) => element("p", {}, `${name}: ${value}`).innerHTML).join("<br>"));
    add(mark, "styleUrl", "#plain");
    const extended = add(mark, "ExtendedData");
    for (const [name, value] of known) add(extended, "Data/value", value).parentNode.setAttribute("name", name);
    add(mark, "Point/coordinates", `${row.longitude.toFixed(8)},${row.latitude.toFixed(8)}`);
  }
  return '<?xml version="1.0" encoding="UTF-8"?>\n' + new XMLSerializer().serializeToString(file);
}

async function asSheet(list) {
  const cell = (...children) => element("td", {}, ...children), body = element("tbody");
  for (const contact of list) {
    const src = await contactPicture(contact), row = reviewedRow(contact);
    body.append(element("tr", {},
      cell(String(row.number)),
      cell(src && element("img", { src, alt: "" })),
      cell(element("b", {}, row.label ?? "unknown"), note(row.verdict), note(row.id)),
      cell(placeText(placeOfContact(contact)) ?? "no position", note(row.unlocated), note(row.time && new Date(1e3 * row.time).toISOString())),
      cell(sizeText(contact)),
      cell(row.comment)));
  }
  const headings = ["No.", "Picture", "Name", "Position (WGS 84)", "Size", "Comment"].map((text) => element("th", {}, text));
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  return `<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Contact list</title><style>${SHEET_STYLE}</style><h1>Contact list</h1>${table.outerHTML}</html>`;
}

async function exportAs(format) {
  const list = delivered(), rows = list.map(reviewedRow);
  const [type, write] = {
    csv: ["text/csv", () => asCsv(rows)],
    geojson: ["application/geo+json", () => asGeoJson(rows)],
    kml: ["application/vnd.google-earth.kml+xml", () => asKml(rows)],
    html: ["text/html", () => asSheet(list)],
  }[format];
  download("contacts." + format, await write(), type);
  const unreviewed = list.filter(needsLook).length;
  const left = format === "kml" ? rows.filter(({ latitude }) => latitude === null).length : 0;
  announce(`Exported ${counted(list.length - left, "contact")}.` +
    (unreviewed ? ` ${unreviewed} that nobody has judged are marked "unreviewed".` : "") +
    (left ? ` KML cannot hold the ${left} with no position.` : ""));
}
