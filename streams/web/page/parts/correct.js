// "Wrong, this is X", for one picture.
import {pictureOf, post, useAnswer} from "../api.js";
import {html, useState} from "../lib.js";
import {count} from "../words.js";
import {Chip, ClassButtons} from "./classes.js";
import {Dialog, Notice, useAction} from "./states.js";
import {tell} from "./toast.js";

const PART_MS = 1500, MOST_AT_ONCE = 64;
const FEW = 2; // examples of one scene. More are unlikely to be all wrong, so they change only on request

/** Sends labels by id, in parts that suit the box's speed, until the `job` is cancelled. `undo` gathers the labels from before. */
export async function sendLabels(model, labels, job, undo = {}) {
  const all = Object.entries(labels);
  for (let done = 0, size = 3; done < all.length && !job?.cancelled;) {
    const began = performance.now(), part = Object.fromEntries(all.slice(done, done + size));
    job?.report("Teaching", done, all.length);
    Object.assign(undo, (await post("label", {model: model.id, labels: part})).undo);
    done += size;
    size = Math.min(MOST_AT_ONCE, 2 * size, Math.ceil(size * PART_MS / (performance.now() - began)));
  }
}

/** Gives these pictures a label, or with null deletes them as examples. `changed` hears of it, and of its undoing. */
export async function giveLabel(model, ids, label, {job, changed = () => {}} = {}) {
  const undo = {};
  try {
    await sendLabels(model, Object.fromEntries(ids.map(id => [id, label])), job, undo);
  } finally {
    await changed();
    const before = Object.values(undo), undoing = () => sendLabels(model, undo).finally(changed);
    const some = noun => before.length < ids.length ? `${before.length} of ${count(ids.length, noun)}` : count(ids.length, noun);
    if (before.some(was => was !== label)) tell(label === null ? `Deleted ${some("example")}.` : `Labelled ${some("picture")} as ${label}.`, undoing);
    else if (before.length) tell(`Confirmed ${some("example")} as ${label}.`);
  }
}

/** An earlier label of the same scene would work against this one, so it offers to change that too. */
export function Correct({model, picture, close}) {
  const {run, busy, trouble} = useAction(), {data, error} = useAnswer("copies", {model: model.id, id: picture.id}), [chosen, choose] = useState();
  const own = data?.examples.find(({id}) => id === picture.id), copies = data?.examples.filter(x => x !== own) ?? [], too = chosen ?? copies.length <= FEW;
  const give = label => run(job => {
    const others = copies.filter(copy => too && copy.label !== label).map(({id}) => id);
    return giveLabel(model, [...others, picture.id], label, {job}).then(close);
  });
  const [said, label] = own ? ["It is labelled", own.label] : ["The model said", picture.guess];
  return html`
    <${Dialog} title="What is this?" close=${close}>
      <img class="large" src=${pictureOf(model, picture.id)} alt="The picture to label"/>
      <p class="muted">${label && html`${said} <${Chip} model=${model} label=${label}/>. `}Your answer counts at once.</p>
      ${copies.length > 0 && html`
        <div class="copies">
          <label class="check"><input type="checkbox" checked=${too} onChange=${event => choose(event.target.checked)}/>
            Give that answer to ${count(copies.length, "earlier example")} of the same scene too</label>
          <div class="strip">${copies.map(({id, label}) => html`
            <div key=${id} class="tile"><img src=${pictureOf(model, id, 256)} alt="" loading="lazy"/><${Chip} model=${model} label=${label}/></div>`)}
          </div>
        </div>`}
      ${error && html`<${Notice} kind="bad">${error}<//>`}${trouble}
      <${ClassButtons} model=${model} disabled=${busy || !data} choose=${give}/>
    <//>`;
}
