// The optional fine-tuning of a model's network, and how each version did.
import {pictureOf, post, useAnswer} from "../api.js";
import {html, useState} from "../lib.js";
import {count, percent, total} from "../words.js";
import {Chip} from "./classes.js";
import {Notice, Progress, useAction} from "./states.js";
import {tell} from "./toast.js";

const KINDS = {done: "good", refused: "warning", cancelled: "warning", failed: "bad"};

function obstacle(site, model) {
  if (!site.can_train) return "Retraining needs the full install, with torch. Copy this folder to a machine that has it, and retrain there.";
  if (!model.trained) return "Label pictures of at least two classes first.";
}

function Start({site, model}) {
  const {run, busy, trouble} = useAction(), {training} = model, cannot = obstacle(site, model);
  const send = command => () => run(() => post(command, {model: model.id}));
  return html`
    <p class="muted">${cannot ?? "Your labels already count. Retraining also builds them into the network. It takes a few minutes, and the result is kept only if it tests better."}</p>
    ${training?.state === "running" ? html`
      <${Progress} done=${training.progress} total=${training.progress && 1} cancel=${send("cancel-training")}>
        ${training.progress ? `Retraining: ${percent(training.progress)}.` : "Getting ready."} You can leave this screen.
      <//>` : html`
      ${training && html`<${Notice} kind=${KINDS[training.state]}>${training.detail}<//>`}
      <div class="row"><button disabled=${busy || Boolean(cannot)} onClick=${send("train")}>Retrain</button></div>`}
    ${trouble}`;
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

function Versions({model}) {
  const {run, busy, trouble} = useAction();
  const {data, error} = useAnswer("versions", {model: model.id}, 0, [model.version, model.training?.state, busy]);
  const use = version => run(() => post("version", {model: model.id, version}).then(() => tell("It takes over in a moment.")));
  return html`
    ${error && html`<${Notice} kind="bad">${error}<//>`}${trouble}
    ${data?.versions.filter(({classes}) => data.versions.length > 1 || classes.length).map(report => html`
      <${Version} key=${report.version} model=${model} report=${report} current=${report.version === data.current} use=${() => use(report.version)}/>`)}`;
}

export function Retraining({site, model}) {
  const [open, setOpen] = useState(model.training?.state === "running");
  return html`
    <details class="card retraining" open=${open} onToggle=${event => setOpen(event.target.open)}>
      <summary>Retrain the network (optional)</summary>
      ${open && html`<div><${Start} site=${site} model=${model}/><${Versions} model=${model}/></div>`}
    </details>`;
}
