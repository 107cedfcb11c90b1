// Changing the site: every edit can be cancelled and undone, and a deletion first says what will go.
import {post} from "../api.js";
import {html, useEffect, useState} from "../lib.js";
import {refresh} from "../site.js";
import {Dialog, Loading, useAction} from "./states.js";
import {tell} from "./toast.js";

/** For the `job` of an action. Returns the server's answer once the screens show it, or nothing if it was cancelled. */
export async function edit(job, changes, told) {
  job.report("Saving");
  const answer = await post("edit", {changes}), undo = () => post("undo-edit", {undo: answer.undo}).then(refresh);
  if (job.cancelled) {
    await undo();
    return tell("Cancelled. Nothing has changed.");
  }
  await refresh();
  tell(told, undo);
  return answer;
}

export function Deletion({what, changes: given, close, done = close}) {
  const [changes] = useState(given), [effects, setEffects] = useState(), action = useAction(), {run, busy, trouble} = action;
  useEffect(() => {
    run(async () => setEffects((await post("edit", {changes, preview: true})).effects));
  }, []);
  return html`
    <${Dialog} title="Delete ${what}?" action=${action} close=${close}>
      ${effects ? html`<ul class="effects">${[...new Set(effects)].map(effect => html`<li>${effect}</li>`)}</ul>` : !trouble && html`<${Loading}/>`}
      ${trouble}
      ${effects && html`<button class="primary danger" disabled=${busy}
        onClick=${() => run(async job => await edit(job, changes, `Deleted ${what}.`) && done())}>Delete</button>`}
    <//>`;
}
