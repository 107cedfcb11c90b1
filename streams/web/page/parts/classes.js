// Showing a class, and choosing one.
import {post} from "../api.js";
import {html, useLayoutEffect, useState} from "../lib.js";
import {link} from "../route.js";
import {modelTitle, percent, STATUSES} from "../words.js";
import {Empty} from "./states.js";

const COLOURS = 8;

export function colourOf(model, label) {
  const index = model.classes.findIndex(({name}) => name === label);
  return {"--colour": index < 0 ? "var(--muted)" : `var(--class-${index % COLOURS})`};
}

export const Chip = ({model, label}) => html`<span class="chip" style=${colourOf(model, label)}>${label}</span>`;

export const Status = ({status}) => status !== "ok" && html`<span class="flag">${STATUSES[status]?.[0] ?? status}</span>`;

export const Bar = ({model, label, share, children = percent(share)}) => html`
  <li class="bar" style=${{...colourOf(model, label), "--share": share}}><span>${label}</span><i></i><b>${children}</b></li>`;

/** A button for each class, which its number key presses too, and a field for a new class. */
export function ClassButtons({model, choose, disabled}) {
  const [name, setName] = useState(""), names = model.classes.map(({name}) => name);
  // Where the classes are digits, a key means that digit.
  const keyOf = (label, index) => names.some(x => /^\d$/.test(x)) ? /^\d$/.test(label) && label : index < 9 && String(index + 1);
  useLayoutEffect(() => { // before the next paint, or a quick key would meet the selection from before
    function pressed(event) {
      const label = names.find((label, index) => keyOf(label, index) === event.key);
      const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select"));
      if (label !== undefined && plain && !disabled) choose(label);
    }
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  });
  async function add(event) {
    event.preventDefault();
    setName("");
    // A name that is typed here is meant to be new, however like another it is. If it cannot be one, choosing says why.
    await post("add-class", {model: model.id, label: name.trim()}).catch(() => {});
    choose(name.trim());
  }
  return html`
    <div class="classes">
      ${names.map((label, index) => html`
        <button key=${label} class="class" style=${colourOf(model, label)} disabled=${disabled} onClick=${() => choose(label)}>
          ${label}${keyOf(label, index) && keyOf(label, index) !== label && html`<kbd aria-hidden="true">${index + 1}</kbd>`}
        </button>`)}
      <form onSubmit=${add}>
        <input aria-label="New class" placeholder="New class" value=${name} onInput=${event => setName(event.target.value)}/>
        <button disabled=${disabled || !name.trim()}>Add</button>
      </form>
    </div>`;
}

/** The heading of a screen that is about one model, with the choice of it. */
export function ForModel({site, fields, screen, title, Body}) {
  const models = site.models.filter(model => model.teachable), model = models.find(({id}) => id === fields.model) ?? models[0];
  return html`
    <div class="heading">
      <h1>${title}</h1>
      ${models.length > 1 ? html`
        <select aria-label="Model" value=${model.id} onChange=${event => location.assign(link(screen, {model: event.target.value}))}>
          ${models.map(one => html`<option value=${one.id}>${modelTitle(one)}</option>`)}
        </select>` : model && html`<span class="muted">${modelTitle(model)}</span>`}
    </div>
    ${model ? html`<${Body} key=${model.id} site=${site} model=${model}/>` : html`
      <${Empty} title="There is no region yet" to=${site.can_edit && link("setup")} action="Set up">
        Add a camera, and draw a box around the thing that you want to know about.
      <//>`}`;
}
