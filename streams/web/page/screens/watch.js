// Every camera, with its values, its regions and their labels.
import {html, useState} from "../lib.js";
import {colourOf, Status} from "../parts/classes.js";
import {boxStyle, Live, State} from "../parts/live.js";
import {Empty, Notice} from "../parts/states.js";
import {link} from "../route.js";
import {modelOf} from "../site.js";
import {amount, guessesIn, percent, readingIn, STATUSES, titleOf, when} from "../words.js";

const MANY = 8; // regions, from which their names would hide the picture
const filters = new Map(); // each camera's, which outlasts a look at one region

const stateOf = ({prediction}) => prediction?.state ?? null;

/** How many regions are in each state. Each count is also a filter. */
function Counts({regions, filter, setFilter}) {
  const states = [...new Set([...regions.map(stateOf), filter])].filter(Boolean).sort();
  return html`
    <div class="pills compact counts" role="group" aria-label="Show">
      <button aria-pressed=${filter === undefined} onClick=${() => setFilter()}><b>${regions.length}</b> in all</button>
      ${[...states, null].map(state => {
        const own = regions.filter(region => stateOf(region) === state);
        return html`
          <button key=${state ?? 0} aria-pressed=${filter === state} onClick=${() => setFilter(filter === state ? undefined : state)}>
            <b>${own.length}</b>${" "}<span class="chip ${state ? "" : "unknown"}" style=${state && colourOf((own[0] ?? regions[0]).model, state)}>${state ?? "unknown"}</span>
          </button>`;
      })}
    </div>`;
}

/** Among many, a `brief` one only marks a doubt. */
function Reading({region: {model, prediction}, brief}) {
  if (!prediction || prediction.status === "untaught") return html`<span class="muted">${model.trained ? "Waiting" : "Not taught yet"}</span>`;
  if (brief) return html`
    <span class="label">${readingIn(prediction, model)}</span>
    ${prediction.state && prediction.status !== "ok" && html`<span class="flag" title=${STATUSES[prediction.status]?.[0]}>?</span>`}`;
  return html`
    <span class="label">${readingIn(prediction, model)}</span>
    ${prediction.status === "ok" ? html`<span class="muted figures">${percent(prediction.confidence)}</span>` : html`<${Status} status=${prediction.status}/>`}`;
}

const Values = ({camera}) => camera.values.length > 0 && html`
  <div class="values">${camera.values.map(({name, title, record, ...value}) => html`
    <a key=${name} class="value" href=${link("value", {camera: camera.name, name})}>
      <small>${title}</small><b>${amount(value, record?.state ?? null)}</b>${record && html`<${Status} status=${record.status}/>`}
      <span class="muted">${guessesIn({record, ...value}, camera)}</span>
    </a>`)}
  </div>`;

function Camera({camera, site}) {
  const [pointed, point] = useState(), [, redraw] = useState(), many = camera.regions.length > MANY;
  const regions = camera.regions.map(region => ({...region, model: modelOf(site, region)}));
  const filter = many ? filters.get(camera.name) : undefined, setFilter = state => redraw([filters.set(camera.name, state)]);
  const shown = regions.filter(region => filter === undefined || stateOf(region) === filter);
  const shared = ({name, model, prediction}, kind) => ({
    key: name,
    href: model.trained ? link("region", {camera: camera.name, region: name}) : link("label", {model: model.id}),
    class: [kind, !prediction?.state && "unknown", prediction?.status !== "ok" && "doubtful", name === pointed && "pointed"].filter(Boolean).join(" "),
    onPointerEnter: () => point(name), onPointerLeave: () => point(), onFocus: () => point(name), onBlur: () => point(),
  });
  const colour = ({model, prediction}) => prediction?.state ? colourOf(model, prediction.state) : {};
  return html`
    <section class="card ${many ? "many" : ""}" aria-label=${titleOf(camera)}>
      <div class="heading">
        <h2>${titleOf(camera)}</h2><${State} camera=${camera}/>
        ${camera.state === "live" && html`<span class="muted figures">${camera.fps.toFixed(1)} frames a second</span>`}
      </div>
      ${site.models.filter(model => model.unchecked && model.camera === camera.name).map(model => html`
        <${Notice} key=${model.id} kind="warning">
          So far, it has only your descriptions to go by. <a href=${link("label", {model: model.id})}>Check a few of its guesses</a>, and it can tell which to trust.
        <//>`)}
      <div class="split">
        <${Live} camera=${camera}>${shown.map(region => region.box && html`
          <a ...${shared(region, "box")} style=${{...boxStyle(region.box), ...colour(region)}} tabindex="-1" aria-hidden="true">
            <span>${[region.title, region.prediction?.label && readingIn(region.prediction, region.model)].filter(Boolean).join(": ")}</span>
          </a>`)}
        <//>
        <div class="side">
          <${Values} camera=${camera}/>
          ${many && html`<${Counts} regions=${regions} filter=${filter} setFilter=${setFilter}/>`}
          <div class="regions ${many && filter !== null ? "brief" : ""}">${shown.map(region => html`
            <a ...${shared(region, "region")} style=${colour(region)}>
              <small>${region.title ?? "Whole picture"}</small><${Reading} region=${region} brief=${many && filter !== null}/>
            </a>`)}
          </div>
          ${many && !shown.length && html`<p class="muted">No region is ${filter ?? "unknown"} now.</p>`}
          ${!regions.length && html`
            <p class="muted">This camera has no regions yet.</p><a class="button primary" href=${link("setup")}>Draw a region</a>`}
        </div>
      </div>
    </section>`;
}

export function Watch({site}) {
  if (!site.cameras.length) return html`
    <${Empty} title="There is no camera yet" to=${link("setup")} action="Add a camera">A video file will do for a first try.<//>`;
  const events = site.events.filter(({event}) => event !== "status");
  const titleIn = ({camera}) => site.cameras.find(({name}) => name === camera)?.title ?? camera;
  return html`
    <h1 class="unseen">Watch</h1>
    ${site.cameras.map(camera => html`<${Camera} key=${camera.name} camera=${camera} site=${site}/>`)}
    ${events.length > 0 && html`
      <section class="card">
        <h2>Events</h2>
        <ul id="events">${events.map(event => html`
          <li><time class="muted">${event.time > 1e8 ? when(event.time) : `Frame ${event.frame}`}</time>${
            [titleIn(event), event.event].filter(Boolean).join(", ")}: ${event.detail}</li>`)}
        </ul>
      </section>`}`;
}
