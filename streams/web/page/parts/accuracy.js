// How a model is doing: what it says now, its live accuracy, and what would raise that.
import {post} from "../api.js";
import {html, useState} from "../lib.js";
import {link} from "../route.js";
import {accuracyIn, percent, readingIn} from "../words.js";
import {Chip, Status} from "./classes.js";
import {Correct} from "./correct.js";
import {Live, State} from "./live.js";
import {useAction} from "./states.js";

const FEW = 3; // regions, which are then shown one by one
const tabOf = (model, about) => link("label", {model: model.id, tab: ["examples", "classes"].includes(about) ? "examples" : "waiting"});

function Now({model, camera}) {
  const regions = camera.regions.filter(region => region.model === model.id), [picture, correct] = useState(), {run, trouble} = useAction();
  const states = regions.map(({prediction}) => readingIn(prediction ?? {}, model));
  const one = ({name, title, prediction}) => html`
    <button key=${name} class="glimpse" title="Label this picture" onClick=${() => run(() => post("snapshot", {camera: camera.name, region: name}).then(correct))}>
      <${Live} camera=${camera} region=${name}/>
      <span>
        <small>${regions.length > 1 ? title : "Now"}</small>
        ${prediction?.label ? html`<${Chip} model=${model} label=${readingIn(prediction, model)}/><${Status} status=${prediction.status}/>` : "Not taught yet"}
      </span>
    </button>`;
  const all = () => html`
    <a href=${link("watch")}><small>Now</small><span class="row">${model.trained ? [...new Set(states)].sort().map(state => html`
      <span><b>${states.filter(other => other === state).length}</b> <${Chip} model=${model} label=${state}/></span>`) : "Not taught yet"}</span>
    </a>`;
  return html`
    <div class="now">${camera.state === "live" && (regions.length > FEW ? all() : regions.map(one))}<${State} camera=${camera}/>${trouble}</div>
    ${picture && html`<${Correct} model=${model} picture=${picture} close=${() => correct()}/>`}`;
}

export function Summary({site, model, review}) {
  const {accuracy} = model, next = review?.advice[0];
  return html`
    <section class="card summary" aria-label="How it is doing">
      <${Now} model=${model} camera=${site.cameras.find(({name}) => name === model.camera)}/>
      <a href=${link("label", {model: model.id, tab: "accuracy"})}>
        <small>Accuracy</small>
        ${accuracy ? html`<span><b>${percent(accuracy.value)}</b> (${percent(accuracy.low)} to ${percent(accuracy.high)})</span>` : "Not measured yet"}
      </a>
      <div class="next"><small>Next</small>${next ? html`<a href=${tabOf(model, next.about)}>${next.text}</a>` : review && "Answer a spot check now and then."}</div>
    </section>`;
}

export function Accuracy({model, review: {advice}}) {
  const {accuracy} = model;
  return html`
    <div class="columns">
      <section class="card" aria-label="Live accuracy">
        <h2>Live accuracy</h2>
        <p>${accuracyIn(model)}</p>
        ${accuracy && html`
          <div class="interval" aria-hidden="true" style=${{"--low": accuracy.low, "--value": accuracy.value, "--high": accuracy.high}}>
            <i></i><small>0%</small><small>50%</small><small>100%</small>
          </div>`}
        <p class="muted">Only the last 100 spot checks count. Each is a picture drawn at random, scored by the label that it had before you answered.
          Answer them all, because skipping the hard ones flatters the figure.</p>
      </section>
      <section class="card" aria-label="What would raise it">
        <h2>What would raise it</h2>
        ${advice.length ? html`<ol class="advice">${advice.map(({about, text}) => html`<li><a href=${tabOf(model, about)}>${text}</a></li>`)}</ol>` : html`
          <p class="muted">Nothing stands out. Go on answering the spot checks, and correct what it gets wrong.</p>`}
      </section>
    </div>`;
}
