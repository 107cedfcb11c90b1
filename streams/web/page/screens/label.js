// Teaching a model: the pictures to label, its examples by class, and how accurate it is.
import {get} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {Accuracy, Summary} from "../parts/accuracy.js";
import {ClassButtons} from "../parts/classes.js";
import {giveLabel} from "../parts/correct.js";
import {Examples} from "../parts/examples.js";
import {Retraining} from "../parts/retraining.js";
import {Empty, Loading, Notice, useAction} from "../parts/states.js";
import {useKeys, useSelection} from "../parts/tiles.js";
import {ToLabel} from "../parts/to_label.js";
import {canUndo, undoLast} from "../parts/toast.js";
import {Upload} from "../parts/upload.js";
import {link} from "../route.js";
import {modelTitle, total} from "../words.js";

const AGAIN_MS = 2000;

/** The examples and the advice. They follow what is taught elsewhere, and `refresh` ends once they are up to date. */
function useReview(model) {
  const [state, setState] = useState({}), turns = useRef({asked: 0, shown: 0}).current;
  async function refresh() {
    const turn = ++turns.asked;
    const next = await get("examples", {model: model.id}).then(review => ({review, error: null}), error => ({error}));
    if (turn < turns.shown) return;
    turns.shown = turn;
    setState(last => ({...last, ...next}));
  }
  useEffect(() => {
    if (model.running) refresh();
  }, [JSON.stringify([model.classes, model.accuracy, model.version, model.running])]);
  useEffect(() => {
    const timer = state.error && setTimeout(refresh, AGAIN_MS);
    return () => clearTimeout(timer);
  }, [state.error]);
  return {...state, refresh};
}

function Dock({model, tab, selection, refresh}) {
  const action = useAction(), {ids} = selection, examples = tab === "examples";
  const give = label => action.run(job => selection.actOn(() => giveLabel(model, ids, label, {job, changed: refresh})));
  useKeys(({key}) => {
    if (key === "Escape") selection.clear();
    if (["Delete", "Backspace"].includes(key) && examples && ids.length && !action.busy) give(null);
  });
  return html`
    <div class="dock ${ids.length ? "" : "idle"} ${model.classes.length < 2 ? "naming" : ""}" role="group" aria-label="Label the selection">
      ${action.trouble}
      <p>${ids.length ? html`<b>${ids.length} selected.</b> <span>Which class?</span>` : "Select pictures, then choose their class."}</p>
      <${ClassButtons} model=${model} choose=${give} disabled=${action.busy || !ids.length}/>
      <div class="row">${ids.length ? html`
        ${examples && html`<button class="danger" disabled=${action.busy} onClick=${() => give(null)}>Delete</button>`}
        <button class="quiet" onClick=${selection.clear}>Deselect</button>` : html`
        ${canUndo() && html`<button class="quiet" onClick=${undoLast}>Undo</button>`}
        ${model.trained && html`<a class="button" href=${link("watch")}>Watch it work</a>`}`}
      </div>
    </div>`;
}

function Teaching({site, model, tab}) {
  const {review, error, refresh} = useReview(model), selection = useSelection(tab);
  if (!model.running) return html`<${Notice} kind="warning">This model is not running. Wait for its camera to start, or see why it cannot under Watch.<//>`;
  const tabs = {waiting: "To label", examples: `Examples (${total(model.classes.map(x => x.examples))})`, accuracy: "Accuracy"};
  const shared = {site, model, review, refresh, selection};
  return html`
    <${Summary} ...${shared}/>
    <div class="heading">
      <div class="pills">${Object.entries(tabs).map(([name, title]) => html`
        <button aria-pressed=${tab === name} onClick=${() => location.assign(link("label", {model: model.id, tab: name}))}>${title}</button>`)}
      </div>
      ${tab === "examples" && html`<div class="row"><${Upload} model=${model} changed=${refresh}/></div>`}
    </div>
    ${error && html`<${Notice} kind="bad">${error.message}<//>`}
    ${!review ? !error && html`<${Loading}/>` : tab === "accuracy" ? html`<${Accuracy} ...${shared}/><${Retraining} ...${shared}/>` : html`
      <${tab === "examples" ? Examples : ToLabel} ...${shared}/>
      <${Dock} ...${shared} tab=${tab}/>`}`;
}

export function Label({site, fields}) {
  const models = site.models.filter(model => model.teachable), model = models.find(({id}) => id === fields.model) ?? models[0];
  const tab = ["examples", "accuracy"].includes(fields.tab) ? fields.tab : "waiting";
  return html`
    <div class="heading ${models.length === 1 ? "only" : ""}">
      <h1>Teach</h1>
      ${models.length > 1 ? html`
        <select aria-label="Model" value=${model.id} onChange=${event => location.assign(link("label", {model: event.target.value, tab}))}>
          ${models.map(one => html`<option value=${one.id}>${modelTitle(one)}</option>`)}
        </select>` : model && html`<span class="muted">${modelTitle(model)}</span>`}
    </div>
    ${model ? html`<${Teaching} key=${model.id} site=${site} model=${model} tab=${tab}/>` : html`
      <${Empty} title="There is no region yet" to=${site.can_edit && link("setup")} action="Set up">
        Add a camera, and draw a box around the thing that you want to know about.
      <//>`}`;
}
