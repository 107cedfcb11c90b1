const COLOURS = ["#00b86b", "#ff6a3d", "#2f9bff", "#e6b800", "#c86bfa", "#00c2c7", "#ff5c9f", "#9aa0a6"];
const sections = new Map();
const colours = new Map();

const percent = share => `${(100 * share).toFixed(0)}%`;
const warning = ({status}) => status === "ok" ? "" : `, ${status}`;

function show(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

function element(tag, text, style = {}) {
  const made = document.createElement(tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  return made;
}

function colourOf(label) {
  if (!colours.has(label)) colours.set(label, COLOURS[colours.size % COLOURS.length]);
  return {"--colour": colours.get(label)};
}

function sectionOf(name) {
  if (!sections.has(name)) {
    const section = document.getElementById("camera").content.firstElementChild.cloneNode(true);
    document.getElementById("cameras").append(section);
    sections.set(name, section);
  }
  return sections.get(name);
}

function box([name, {box: [left, top, width, height], prediction}]) {
  const sides = Object.entries({left, top, width, height}).map(([side, share]) => [side, `${100 * share}%`]);
  const outline = element("div", "", {...colourOf(prediction.label), ...Object.fromEntries(sides)});
  outline.title = `${name}: ${prediction.label}`;
  return outline;
}

function regionItem([name, {prediction}]) {
  const item = element("li", `${prediction.label} (${percent(prediction.confidence)}${warning(prediction)})`,
    colourOf(prediction.label));
  item.prepend(element("small", name));
  return item;
}

function eventItem(event) {
  const when = event.time > 1e8 ? new Date(1000 * event.time).toLocaleString() : `frame ${event.frame}`;
  return element("li", `${when}: ${[event.camera, event.region, event.event, event.detail].filter(Boolean).join(", ")}`);
}

async function showCamera([name, camera]) {
  const section = sectionOf(name), part = selector => section.querySelector(selector);
  const p = camera.prediction, live = camera.healthy && !camera.outage, regions = Object.entries(camera.regions ?? {});
  section.classList.toggle("stale", !live);
  show(part(".title"), [name, p && !regions.length && p.label].filter(Boolean).join(": ") || "No frame yet");
  show(part(".state"), live ? "Live" : `No frame for ${camera.frame_age.toFixed(0)} s`);
  show(part(".fps"), camera.fps.toFixed(1));
  show(part(".steps"), camera.steps);
  if (!p || section.dataset.time === String(p.time)) return;
  show(part(".source"), p.source);
  show(part(".confidence"), percent(p.confidence) + warning(p));
  show(part(".latency"), `${p.latency_ms.toFixed(0)} ms`);
  show(part(".shift"), p.shift === null ? "not measured" : p.shift.toFixed(2));
  part(".regions").replaceChildren(...regions.map(regionItem));
  part(".boxes").replaceChildren(...regions.map(box));
  const picture = part("img");
  picture.src = `frame.jpg${location.search || "?"}&${new URLSearchParams({...(name && {camera: name}), at: p.time})}`;
  await picture.decode();
  part("figure").style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
  section.dataset.time = p.time;
}

async function refresh() {
  const response = await fetch("status" + location.search, {signal: AbortSignal.timeout(5000)});
  const status = await response.json(), cameras = Object.entries(status.cameras);
  const events = status.events.length ? status.events.map(eventItem) : ["None so far."];
  document.getElementById("events").replaceChildren(...events);
  await Promise.all((cameras.length ? cameras : [["", status]]).map(showCamera));
}

for (;;) {
  const trouble = await refresh().then(() => "", () => "The stream does not answer");
  document.body.classList.toggle("stale", Boolean(trouble));
  show(document.getElementById("connection"), trouble);
  await new Promise(resolve => setTimeout(resolve, 200));
}
