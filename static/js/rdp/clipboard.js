// Keeps the desktop's clipboard and this computer's in step, as far as the browser allows.
import { _ } from "../i18n.js";
import { addNote } from "./notes.js";

const canvas = document.querySelector("#screen canvas");
const dialog = document.getElementById("clipboard");
const box = dialog.querySelector("textarea");
const [TEXT, IMAGE] = ["text/plain", "image/png"];
// The desktop needs a moment to take in a new clipboard, and does not say when it has.
const SETTLE_MS = 200;

let backend, session;
// Contents are objects with a text, an image's bytes, or both. This is what the desktop was last offered.
let offered = {};
// This identifies what this computer's clipboard held when it was last seen. Only a change is sent,
// or Ctrl+V would replace whatever has since been copied inside the desktop.
let lastSeen;
// This is true from a copy in the desktop until the person could have copied something newer here.
let desktopHasCopied = false;
// This is true from when files are offered until the next Ctrl+V, which is meant for them.
let filesAwaitPaste = false;
let pasting = null;
let blockedNote;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const fingerprint = (contents) => contents[TEXT]?.replaceAll("\r\n", "\n") || contents[IMAGE]?.length;

export function attach(iron, opened) {
  [backend, session] = [iron.Backend, opened];
}

export function detach() {
  [session, filesAwaitPaste] = [null, false];
}

// The desktop also asks for this when the session begins, and shares nothing until it has the answer.
export async function announce() {
  if (!session) return;
  const data = new backend.ClipboardData();
  // Windows programs expect their own line ends.
  if (offered[TEXT]) data.addText(TEXT, offered[TEXT].replace(/\r?\n/g, "\r\n"));
  if (offered[IMAGE]) data.addBinary(IMAGE, offered[IMAGE]);
  await session.onClipboardPaste(data);
}

// Notes that the desktop's clipboard now holds something that did not come from this computer's.
export function keepDesktopsCopy() {
  desktopHasCopied = true;
}

export function keepForNextPaste(isKept) {
  filesAwaitPaste = isKept;
}

async function offerIfNew(text, image) {
  const contents = { [TEXT]: text, [IMAGE]: image && new Uint8Array(await image.arrayBuffer()) };
  const seen = fingerprint(contents);
  const isNew = seen !== lastSeen && !desktopHasCopied && !filesAwaitPaste;
  lastSeen = seen;
  if (!seen || !isNew) return;
  offered = contents;
  await announce();
  await sleep(SETTLE_MS);
}

// Waits until what Ctrl+V brought from this computer is on the desktop's clipboard.
export async function pasted() {
  // The paste event follows the key's own.
  await sleep(0);
  await pasting;
  filesAwaitPaste = false;
}

export async function receive(data) {
  const items = data.items().map((item) => [item.mimeType(), item.value()]);
  const contents = Object.fromEntries(items.filter(([type]) => type === TEXT || type === IMAGE));
  if (!fingerprint(contents)) return;
  keepDesktopsCopy();
  if (!dialog.open) box.value = contents[TEXT] ?? "";
  blockedNote?.remove();
  try {
    await copyHere(contents);
  } catch {
    // Browsers allow this only over HTTPS, and some only straight after a click.
    const action = [_("Copy here"), () => copyHere(contents).catch(openDialog).then(blockedNote.remove)];
    blockedNote = addNote(_("Copied in the desktop"), { text: _("Your browser did not put it on this computer's clipboard."), action });
  }
}

async function copyHere(contents) {
  const blobs = Object.entries(contents).map(([type, value]) => [type, new Blob([value], { type })]);
  await navigator.clipboard.write([new ClipboardItem(Object.fromEntries(blobs))]);
  lastSeen = fingerprint(contents);
}

// Pasting from a menu in the desktop needs the clipboard to be there already. A browser gives it
// unasked only if the person has allowed that for this site.
async function readIfAllowed() {
  const permission = await navigator.permissions.query({ name: "clipboard-read" });
  if (!session || permission.state !== "granted") return;
  const [item] = await navigator.clipboard.read();
  const [text, image] = await Promise.all([TEXT, IMAGE].map((type) => (item.types.includes(type) ? item.getType(type) : null)));
  await offerIfNew(await text?.text(), image);
}

export function openDialog() {
  dialog.showModal();
  box.select();
}

dialog.querySelector("form").addEventListener("submit", (event) => {
  if (event.submitter.value !== "send") return;
  offered = { [TEXT]: box.value };
  keepDesktopsCopy();
  announce();
});

document.addEventListener("paste", (event) => {
  if (document.activeElement !== canvas) return;
  const image = [...event.clipboardData.files].find((file) => file.type === IMAGE);
  pasting = offerIfNew(event.clipboardData.getData(TEXT), image);
});
canvas.addEventListener("focus", () => readIfAllowed().catch(() => {}));
for (const name of ["blur", "copy", "cut"]) addEventListener(name, () => (desktopHasCopied = false));
