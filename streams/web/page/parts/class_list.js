// A model's classes with their examples, and renaming, merging or deleting one.
import {post} from "../api.js";
import {html, useState} from "../lib.js";
import {count} from "../words.js";
import {Bar} from "./classes.js";
import {Dialog, useAction} from "./states.js";

const ENOUGH = 10; // pictures of a class, for a fair start

function Change({model, own: {name, examples}, close}) {
  const [to, setTo] = useState(name), {run, busy, trouble} = useAction();
  const squeezed = text => text.toLowerCase().replace(/[\s_]/g, "");
  const other = model.classes.find(one => one.name !== name && squeezed(one.name) === squeezed(to));
  const send = (command, fields, event) => run(() => post(command, {model: model.id, label: name, ...fields}).then(close), event);
  return html`
    <${Dialog} title="The class ${name}" close=${close}>
      <form class="fields" onSubmit=${event => send("rename-class", {to}, event)}>
        <label>New name<input value=${to} onInput=${event => setTo(event.target.value)}/>
          <small>Another class's name merges the two, which cannot be undone.</small>
        </label>
        ${trouble}
        <div class="row">
          <button class="primary" disabled=${busy || !to.trim()}>${other ? `Merge into ${other.name}` : "Rename"}</button>
          <button type="button" class="danger" disabled=${busy} onClick=${() => send("delete-class", {})}>
            Delete it and its ${count(examples, "picture")} for good</button>
        </div>
      </form>
    <//>`;
}

export function ClassList({model}) {
  const [chosen, choose] = useState(), own = model.classes.find(({name}) => name === chosen);
  const most = Math.max(ENOUGH, ...model.classes.map(({examples}) => examples));
  return html`
    <ul class="bars">${model.classes.map(({name, examples}) => html`<${Bar} model=${model} label=${name} share=${examples / most}>${examples}<//>`)}</ul>
    <select aria-label="Rename or delete a class" value="" onChange=${event => choose(event.target.value)}>
      <option value="">Rename or delete a class…</option>
      ${model.classes.map(({name}) => html`<option value=${name}>${name}</option>`)}
    </select>
    ${own && html`<${Change} model=${model} own=${own} close=${() => choose()}/>`}`;
}
