// The classes, fine-tuning, and how each version did.
import {pictureOf, post, useAnswer} from "../api.js";
import {html} from "../lib.js";
import {ClassList} from "../parts/class_list.js";
import {Chip, ForModel} from "../parts/classes.js";
import {Notice, useAction} from "../parts/states.js";
import {tell} from "../parts/toast.js";
import {link} from "../route.js";
import {accuracyIn, count, percent, total} from "../words.js";

const KINDS = {done: "good", refused: "warning", failed: "bad"};

function obstacle(site, model) {
  if (!site.can_train) return "Retraining needs the full install, with torch. Copy this folder to a machine that has it, and retrain there.";
  if (!model.trained) return "Label pictures of at least two classes first.";
}

function Start({site, model}) {
  const {run, busy, trouble} = useAction(), {training} = model, cannot = obstacle(site, model);
  return html`
    <section class="card">
      <h2>Labelled pictures</h2>
      <${ClassList} model=${model}/>
      <p class="muted">${cannot ?? "Your labels already count. Retraining also builds them into the network, and keeps the result only if it tests better."}</p>
      ${trouble}
      ${training?.state in KINDS && html`<${Notice} kind=${KINDS[training.state]}>${training.detail}<//>`}
      ${training?.state === "running" ? html`
        <progress aria-label="Training" ...${training.progress ? {value: training.progress} : {}} key=${training.progress > 0}></progress>
        <p role="status">${training.progress ? `Training: ${percent(training.progress)}.` : "Getting ready."} You can leave this screen.</p>` : html`
        <div class="row">
          <button disabled=${busy || Boolean(cannot)}
            onClick=${() => run(() => post("train", {model: model.id}))}>Retrain</button>
          <a class="button" href=${link("label", {model: model.id})}>Label more</a>
          ${training?.state === "done" && html`<a class="button primary" href=${link("watch")}>Watch it work</a>`}
        </div>`}
    </section>`;
}

const Scores = ({model, classes}) => html`
  <table>
    <thead><tr><th>Class</th><th>Pictures</th><th>Right in its test</th></tr></thead>
    <tbody>${classes.map(({name, examples, tested, right, accuracy}) => html`
      <tr>
        <td><${Chip} model=${model} label=${name}/></td><td>${examples}</td>
        <td>${accuracy === null ? html`<span class="muted">Too few to tell${tested > 0 && ` (${right} of ${tested})`}</span>` : html`<b>${percent(accuracy)}</b> (${right} of ${tested})`}</td>
      </tr>`)}
    </tbody>
  </table>
  <p class="muted">Each was tested by a trial model that had seen neither that picture nor a near copy of it.</p>`;

function Version({model, report: {version, detail, pretrained, classes, mistakes}, current, use}) {
  const tested = total(classes.map(({tested}) => tested));
  return html`
    <section class="card" aria-label="Version ${version}">
      <div class="heading">
        <h2>${version ? `Version ${version}` : "The first model"}</h2>
        ${current ? html`<span class="state live">In use</span>` : html`<div class="row"><button onClick=${use}>Use this version</button></div>`}
      </div>
      ${detail && html`<p>${detail}</p>`}
      ${!pretrained && html`<${Notice} kind="warning">The pretrained weights could not be downloaded, so it started from nothing. It will need more pictures.<//>`}
      ${classes.length ? html`<${Scores} model=${model} classes=${classes}/>` : html`<p class="muted">It has not been retrained, so there is no test to show.</p>`}
      ${tested > 0 && html`<h3>${count(mistakes.length, "mistake")}</h3>`}
      ${mistakes.length > 0 && html`<div class="tiles">${mistakes.map(({id, label, guess}) => html`
        <div class="tile">
          <img src=${pictureOf(model, id, 256)} alt="" loading="lazy"/><${Chip} model=${model} label=${label}/><span class="muted">taken for ${guess}</span>
        </div>`)}</div>`}
    </section>`;
}

function Training({site, model}) {
  const {data, error} = useAnswer("versions", {model: model.id}, 0, [model.trained, model.version, model.training?.state]);
  const {run, trouble} = useAction();
  const use = version => run(() => post("version", {model: model.id, version}).then(() => tell("It takes over in a moment.")));
  return html`
    <div class="columns">
      <div>
        <${Start} site=${site} model=${model}/>
        ${model.trained && html`<section class="card"><h2>Live accuracy</h2><p>${accuracyIn(model)}</p></section>`}
      </div>
      <div>
        ${error && html`<${Notice} kind="bad">${error}<//>`}${trouble}
        ${data?.versions.map(report => html`
          <${Version} key=${report.version} model=${model} report=${report} current=${report.version === data.current} use=${() => use(report.version)}/>`)}
      </div>
    </div>`;
}

export const Train = props => html`<${ForModel} ...${props} screen="train" title="Train" Body=${Training}/>`;
