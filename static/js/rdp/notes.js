// The small cards over the screen that say how a copy or a transfer is going.
const notes = document.getElementById("rdp-notes");

// Returns a new note. Its `update` takes any of a text, the fraction done, and a button's [label, work].
export function addNote(title, details = {}) {
  const card = document.getElementById("rdp-note").content.firstElementChild.cloneNode(true);
  const [meter, button] = [card.querySelector("progress"), card.querySelector("[data-action]")];
  const note = {
    remove: () => card.remove(),
    update({ text = "", done, action }) {
      card.querySelector("[data-text]").textContent = text;
      meter.hidden = done === undefined;
      meter.value = done ?? 0;
      button.hidden = !action;
      [button.textContent, button.onclick] = action ?? ["", null];
    },
  };
  card.querySelector("[data-title]").textContent = title;
  card.querySelector(".btn-close").onclick = note.remove;
  // The keyboard stays with the desktop, where the person is about to paste.
  card.onmousedown = (event) => event.preventDefault();
  note.update(details);
  notes.append(card);
  return note;
}
