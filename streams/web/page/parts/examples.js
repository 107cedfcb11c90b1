// A model's examples by class, with those that are probably wrong first.
import {post} from "../api.js";
import {html, useState} from "../lib.js";
import {count, when} from "../words.js";
import {ClassChange} from "./class_change.js";
import {Chip, colourOf} from "./classes.js";
import {useAction} from "./states.js";
import {Group} from "./tiles.js";
import {tell} from "./toast.js";

const noteOn = ({overruled, looks_like: other}) => overruled ? "Overruled by a later label" : other && `Looks like ${other}`;

function Class({model, own: {name, examples}, selection, edit}) {
  const [people, teacher] = [false, true].map(answered => examples.filter(x => x.by_model === answered).map(x => ({...x, note: noteOn(x)})));
  const group = (pictures, key, hint) => pictures.length > 0 && html`
    <${Group} name=${key} title=${html`<${Chip} model=${model} label=${name}/>`} ...${{model, hint, pictures, selection}}>
      <button class="quiet" aria-label="Edit ${name}" onClick=${edit}>Edit class</button>
    <//>`;
  return html`
    ${group(people, name, count(people.length, "example"))}
    ${group(teacher, `${name}, by the teacher`, `${teacher.length} from the teacher model. A label from you overrules it`)}`;
}

function Removed({model, removed, refresh}) {
  const {run, busy, trouble} = useAction();
  const restore = label => run(() => post("restore-class", {model: model.id, label}).then(refresh).then(() => tell(`${label} is a class again.`)));
  return html`
    <section class="card" aria-label="Merged or deleted">
      <h2>Merged or deleted in the last week</h2>
      ${removed.map(({name, into, examples, time}) => html`
        <div key=${name} class="heading removed">
          <span><b>${name}</b>, with ${count(examples, "example")}, was ${into ? `merged into ${into}` : "deleted"} (${when(time)}).</span>
          <button aria-label="Restore ${name}" disabled=${busy} onClick=${() => restore(name)}>Restore</button>
        </div>`)}
      ${trouble}
    </section>`;
}

export function Examples({site, model, review: {classes, removed}, refresh, selection}) {
  const [edited, edit] = useState(), empty = classes.filter(({examples}) => !examples.length);
  const doubted = classes.some(({examples}) => examples.some(noteOn));
  return html`
    ${doubted && html`<p class="muted">The marked ones may be wrong. Give each its right class, even if it has that already.</p>`}
    ${classes.map(own => html`<${Class} key=${own.name} ...${{model, own, selection}} edit=${() => edit(own)}/>`)}
    ${empty.length > 0 && html`
      <section class="card" aria-label="Classes without examples">
        <div class="heading"><h2>No examples yet</h2><span class="muted">Choose a class to rename, merge or delete it</span></div>
        <div class="classes">${empty.map(own => html`
          <button key=${own.name} class="class" style=${colourOf(model, own.name)} aria-label="Edit ${own.name}" onClick=${() => edit(own)}>${own.name}</button>`)}
        </div>
      </section>`}
    ${removed.length > 0 && html`<${Removed} ...${{model, removed, refresh}}/>`}
    ${edited && html`<${ClassChange} ...${{site, model, refresh}} own=${classes.find(({name}) => name === edited.name) ?? edited} close=${() => edit()}/>`}`;
}
