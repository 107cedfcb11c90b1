// One region: what it shows, why, and what it showed before.
import {pictureOf, post, useAnswer} from "../api.js";
import {html, useState} from "../lib.js";
import {Bar, Chip, colourOf, Status} from "../parts/classes.js";
import {Chart} from "../parts/chart.js";
import {Correct} from "../parts/correct.js";
import {Live, State} from "../parts/live.js";
import {Empty, Loading, Notice, useAction} from "../parts/states.js";
import {link} from "../route.js";
import {modelOf} from "../site.js";
import {accuracyIn, percent, stateIn, STATUSES, titleOf, when} from "../words.js";

const GUESSING = ["ok", "unsure", "unfamiliar"]; // with any other status, the picture is not the scene

function Now({model, prediction, correct}) {
  if (!prediction) return html`<${Loading}>Waiting for the first label<//>`;
  const {state, since, status, top_k: best} = prediction;
  return html`
    <p class="verdict" style=${colourOf(model, state)}><span class="label">${stateIn(prediction)}</span><${Status} status=${status}/></p>
    ${since !== null && html`<p class="muted">Since ${when(since)}</p>`}
    ${status in STATUSES && html`<${Notice} kind="warning">${STATUSES[status][1]}<//>`}
    ${GUESSING.includes(status) && html`
      <ul class="bars">${best.map(({label, confidence}) => html`<${Bar} key=${label} model=${model} label=${label} share=${confidence}/>`)}</ul>`}
    ${model.teachable && status !== "no-picture" && html`<button class="primary" onClick=${correct}>${state ? "Wrong, this is…" : "This is…"}</button>`}`;
}

function Changes({model, changes, correct}) {
  return html`
    <section class="card" aria-label="Changes">
      <h2>Changes</h2>
      <p class="muted">The newest first.${model.teachable && " Choose one to correct it."}</p>
      <div class="strip">${changes.map(({id, label, state, status, time, since, given}) => html`
        <button key=${time} class="tile" disabled=${!model.teachable} onClick=${() => correct({id, guess: label})}>
          <img src=${pictureOf(model, id, 256)} alt="" loading="lazy"/>
          <${Chip} model=${model} label=${state ?? "Unknown"}/><time class="muted">${when(since)}</time><${Status} status=${status}/>
          ${given && html`<span class="muted">You said ${given}</span>`}
        </button>`)}
      </div>
    </section>`;
}

const Nearest = ({model, nearest}) => html`
  <section class="card">
    <h2>Most like these examples</h2>
    ${!nearest.length && html`<p class="muted">There are no examples yet. Each label that you give becomes one.</p>`}
    <div class="tiles">${nearest.map(({id, label, likeness}) => html`
      <div key=${id} class="tile">
        <img src=${pictureOf(model, id, 256)} alt=""/><${Chip} model=${model} label=${label}/>
        <span class="muted">${percent(Math.max(0, likeness))} alike</span>
      </div>`)}
    </div>
  </section>`;

const Health = ({model, camera, prediction, details}) => html`
  <section class="card">
    <h2>How it is doing</h2>
    <dl>
      <dt>Conditions</dt><dd>${details.conditions}</dd>
      <dt>Adapting</dt><dd>${details.adapting || `It has taken ${camera.steps} learning steps.`}</dd>
      ${model.teachable && html`<dt>Accuracy</dt><dd>${accuracyIn(model)}</dd>`}
      ${prediction && camera.state === "live" && html`<dt>Figures</dt><dd class="figures">
        ${camera.fps.toFixed(1)} frames a second, ${Math.round(prediction.latency_ms)} ms to a label${
          prediction.shift !== null && `, shift ${prediction.shift.toFixed(2)}`}</dd>`}
    </dl>
  </section>`;

function Found({site, camera, region}) {
  const place = {camera: camera.name, region: region.name}, model = modelOf(site, region);
  const {data: details, error} = useAnswer("region", place, 1000), [picture, correct] = useState(), {run, trouble} = useAction();
  return html`
    <div class="heading">
      <h1><a href=${link("watch")}>${titleOf(camera)}</a>${region.name && ` / ${region.title}`}</h1><${State} camera=${camera}/>
    </div>
    <section class="card split">
      <${Live} camera=${camera} region=${region.name}/>
      <div class="side">
        <${Now} model=${model} prediction=${region.prediction} correct=${() => run(() => post("snapshot", place).then(correct))}/>
        ${trouble}
      </div>
    </section>
    ${site.keeps_history && html`<${Chart} camera=${camera} region=${region} model=${model}/>`}
    ${details && !error && html`
      <${Changes} model=${model} changes=${details.changes} correct=${correct}/>
      <div class="columns">
        ${model.teachable && html`<${Nearest} model=${model} nearest=${details.nearest}/>`}
        <${Health} model=${model} camera=${camera} prediction=${region.prediction} details=${details}/>
      </div>`}
    ${picture && html`<${Correct} model=${model} picture=${picture} close=${() => correct()}/>`}`;
}

export function Region({site, fields}) {
  const camera = site.cameras.find(({name}) => name === (fields.camera ?? null));
  const region = camera?.regions.find(({name}) => name === (fields.region ?? null));
  return region ? html`<${Found} key=${JSON.stringify(fields)} site=${site} camera=${camera} region=${region}/>` : html`
    <${Empty} title="There is no such region" to=${link("watch")} action="See the cameras">It may have been deleted.<//>`;
}
