// What was just done, and the way to undo it. Ctrl+Z goes on further back.
import {html, useEffect, useState} from "../lib.js";

const SHOWN_MS = 5000, UNDO_SHOWN_MS = 12000;
const undos = [];
let show;

export function tell(text, undo) {
  if (undo) undos.push({text, undo});
  show({text, undo});
}

export function undoLast() {
  const {text, undo} = undos.pop() ?? {};
  if (!undo) return;
  tell("Undoing…"); // which has no button, so that a double click does not undo two things
  return undo().then(() => tell(`Undone: ${text}`), error => tell(error.message));
}

export const canUndo = () => undos.length > 0;

export function Toast() {
  const [message, setMessage] = useState();
  show = setMessage;
  useEffect(() => {
    const timer = setTimeout(setMessage, message?.undo ? UNDO_SHOWN_MS : SHOWN_MS);
    return () => clearTimeout(timer);
  }, [message]);
  useEffect(() => {
    addEventListener("keydown", event => {
      if (event.key === "z" && (event.ctrlKey || event.metaKey) && !event.target.matches("input")) undoLast();
    });
  }, []);
  return html`<div class="toast" role="status">${message && html`
    <div>${message.text}${message.undo && html`<button onClick=${undoLast}>Undo</button>`}</div>`}</div>`;
}
