// "Wrong, this is X", for one picture.
import {pictureOf, post} from "../api.js";
import {html} from "../lib.js";
import {count} from "../words.js";
import {Chip, ClassButtons} from "./classes.js";
import {Dialog, useAction} from "./states.js";
import {tell} from "./toast.js";

/** Gives these pictures a label, or with null withdraws theirs. `changed` hears of it, and of its undoing. */
export async function giveLabel(model, ids, label, changed = () => {}) {
  const send = labels => post("label", {model: model.id, labels}).then(({undo}) => {
    changed(labels);
    return undo;
  });
  const undo = await send(Object.fromEntries(ids.map(id => [id, label]))), pictures = count(ids.length, "picture");
  tell(label === null ? `Took the label from ${pictures}.` : `Labelled ${pictures} as ${label}.`, () => send(undo));
}

export function Correct({model, picture, close}) {
  const {run, busy, trouble} = useAction();
  return html`
    <${Dialog} title="What is this?" close=${close}>
      <img class="large" src=${pictureOf(model, picture.id)} alt="The picture to label"/>
      <p class="muted">${picture.guess && html`The model said <${Chip} model=${model} label=${picture.guess}/>. `}Your answer counts at once.</p>
      ${trouble}
      <${ClassButtons} model=${model} disabled=${busy} choose=${label => run(() => giveLabel(model, [picture.id], label).then(close))}/>
    <//>`;
}
