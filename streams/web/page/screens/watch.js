// Every camera, with its values, its regions and their labels.
import {html, useState} from "../lib.js";
import {Chip, colourOf, Status} from "../parts/classes.js";
import {boxStyle, Live, State} from "../parts/live.js";
import {Empty} from "../parts/states.js";
import {link} from "../route.js";
import {amount, percent, stateIn, titleOf, when} from "../words.js";

const MANY = 8; // regions, from which their names would hide the picture

function Counts({regions}) {
  const labelled = regions.filter(({prediction}) => prediction?.label), labels = [...new Set(labelled.map(x => stateIn(x.prediction)))].sort();
  return html`<p class="counts">${labels.map(label => {
    const own = labelled.filter(({prediction}) => stateIn(prediction) === label);
    return html`<span><b>${own.length}</b> <${Chip} model=${own[0].model} label=${label}/></span>`;
  })}</p>`;
}

function Reading({region: {model, prediction}}) {
  if (!prediction?.label) return html`<span class="muted">${model.trained ? "Starting" : "Not taught yet"}</span>`;
  return html`
    <span class="label">${stateIn(prediction)}</span>
    ${prediction.status === "ok" ? html`<span class="muted">${percent(prediction.confidence)}</span>` : html`<${Status} status=${prediction.status}/>`}`;
}

const Values = ({camera}) => camera.values.length > 0 && html`
  <div class="values">${camera.values.map(({name, record, ...value}) => html`
    <a key=${name} class="value" href=${link("value", {camera: camera.name, name})}>
      <small>${name}</small><b>${amount(value, record?.state ?? null)}</b>${record && html`<${Status} status=${record.status}/>`}
    </a>`)}
  </div>`;

function Camera({camera, site}) {
  const [pointed, point] = useState(), many = camera.regions.length > MANY;
  const regions = camera.regions.map(region => ({...region, model: site.models.find(({id}) => id === region.model)}));
  const shared = ({name, model, prediction}, kind) => ({
    key: name,
    href: model.trained ? link("region", {camera: camera.name, region: name}) : link("label", {model: model.id}),
    class: [kind, prediction && prediction.status !== "ok" && "doubtful", name === pointed && "pointed"].filter(Boolean).join(" "),
    onPointerEnter: () => point(name), onPointerLeave: () => point(), onFocus: () => point(name), onBlur: () => point(),
  });
  const colour = ({model, prediction}) => colourOf(model, prediction?.state);
  return html`
    <section class="card ${many ? "many" : ""}" aria-label=${titleOf(camera)}>
      <div class="heading">
        <h2>${titleOf(camera)}</h2><${State} camera=${camera}/>
        <span class="muted figures">${camera.fps.toFixed(1)} frames a second</span>
      </div>
      <div class="split">
        <${Live} camera=${camera}>${regions.map(region => region.box && html`
          <a ...${shared(region, "box")} style=${{...boxStyle(region.box), ...colour(region)}} tabindex="-1" aria-hidden="true">
            <span>${[region.name, region.prediction?.label && stateIn(region.prediction)].filter(Boolean).join(": ")}</span>
          </a>`)}
        <//>
        <div class="side">
          <${Values} camera=${camera}/>
          ${many && html`<${Counts} regions=${regions}/>`}
          <div class="regions">${regions.map(region => html`
            <a ...${shared(region, "region")} style=${colour(region)}>
              <small>${region.name ?? "Whole picture"}</small><${Reading} region=${region}/>
            </a>`)}
          </div>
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
  return html`
    <h1 class="unseen">Watch</h1>
    ${site.cameras.map(camera => html`<${Camera} key=${camera.name} camera=${camera} site=${site}/>`)}
    ${events.length > 0 && html`
      <section class="card">
        <h2>Events</h2>
        <ul id="events">${events.map(({time, frame, camera, event, detail}) => html`
          <li><time class="muted">${time > 1e8 ? when(time) : `Frame ${frame}`}</time>${[camera, event].filter(Boolean).join(", ")}: ${detail}</li>`)}
        </ul>
      </section>`}`;
}
