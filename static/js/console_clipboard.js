// The console's clipboard dialog. It types text in the guest, or hands it to the guest's VNC server.
import { _, formatNumber } from "./i18n.js";

const page = document.getElementById("console");
const dialog = document.getElementById("clipboard");
const form = dialog.querySelector("form");
const { text: box, layout: layoutList } = form.elements;
const [meter, outcome, problem] = ["progress", "#clipboard-outcome", "#clipboard-problem"].map((selector) => dialog.querySelector(selector));
const layoutKey = `console-layout:${page.dataset.socket}`;
// QEMU hands a guest one press or release every 10 ms, and drops those that pile up.
const EVENT_MS = 15;
const MOST_NAMED = 12;

// This is noVNC's connection while there is one.
let screen = null;
// This stops the typing that is under way, if there is any.
let typing = null;
// The layouts are 2 MB, so they are loaded only when the dialog is first opened.
let loading;
// This is what the person was last warned of. Pressing the same button again goes ahead.
let warnedOf;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function setScreen(connected) {
  screen = connected;
  if (!screen) typing?.abort("lost");
}

export function showCopied(text) {
  if (!dialog.open) box.value = text;
}

export function open() {
  say("");
  dialog.showModal();
  loading ??= import("./keystrokes.js").then(fillLayouts);
}

function fillLayouts(keystrokes) {
  if (layoutList) {
    layoutList.append(...keystrokes.layouts.map(({ id, name }) => new Option(name, id)));
    layoutList.value = localStorage.getItem(layoutKey) ?? "";
  }
  return keystrokes;
}

function say(news, isProblem = false) {
  outcome.textContent = isProblem ? "" : news;
  problem.textContent = isProblem ? news : "";
  warnedOf = undefined;
}

// Tells whether the person has already seen this warning. If not, it shows it.
function hasAccepted(warning) {
  if (warnedOf === warning) return true;
  say(warning, true);
  warnedOf = warning;
  return false;
}

function named(characters) {
  const distinct = [...new Set(characters)];
  const name = (each) => (/[\p{C}\p{Z}\p{M}]/u.test(each) ? `U+${each.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}` : each);
  const names = distinct.slice(0, MOST_NAMED).map(name).join(" ");
  const more = distinct.length - MOST_NAMED;
  return more > 0 ? _("%(names)s and %(more)s more", { names, more: formatNumber(more) }) : names;
}

function send() {
  // noVNC does not say whether the server has the extended clipboard. Without it, these become "?".
  const beyondLatin1 = [...box.value].filter((character) => character.codePointAt(0) > 0xff);
  const warning = _("Unless the guest's VNC server has a Unicode clipboard, as TigerVNC does, these become question marks: %(characters)s. Choose Type it, or press Send again.", { characters: named(beyondLatin1) });
  if (beyondLatin1.length && !hasAccepted(warning)) return;
  screen.clipboardPasteFrom(box.value);
  dialog.close();
}

async function checkAndType() {
  const keystrokes = await loading.catch(() => say(_("The keyboard layouts could not be loaded. Reload the page."), true));
  if (!keystrokes || typing) return;
  if (layoutList?.value === "") {
    layoutList.focus();
    return say(_("Choose the keyboard layout that is set in the desktop."), true);
  }
  const strokesOf = layoutList ? keystrokes.onLayout(layoutList.value) : keystrokes.byCharacter;
  const characters = [...box.value.normalize()];
  const missing = characters.filter((character) => !strokesOf(character));
  if (missing.length) return say(_("Nothing was typed, because the keyboard has no key for: %(characters)s", { characters: named(missing) }), true);
  const doubtful = characters.filter((character) => layoutList && keystrokes.isDoubtful(layoutList.value, character, strokesOf(character), "linux" in dialog.dataset));
  const warning = _("Some systems type these differently: %(characters)s. Press Type it again, and check them afterwards.", { characters: named(doubtful) });
  if (doubtful.length && !hasAccepted(warning)) return;
  await type(characters, strokesOf);
}

// noVNC brings the guest's Caps Lock into line with each key event that it sees. This one has it off.
function turnCapsLockOff() {
  const canvas = document.querySelector("#screen canvas");
  for (const name of ["keydown", "keyup"]) canvas.dispatchEvent(new KeyboardEvent(name, { key: "Shift", code: "ShiftLeft" }));
}

// The dialog stays open meanwhile, which keeps the person's own keys out of the text.
async function type(characters, strokesOf) {
  if (!screen) return say(_("Nothing was typed, because the desktop is not connected."), true);
  typing = new AbortController();
  showTyping(true);
  turnCapsLockOff();
  let done = 0;
  const counts = () => ({ done: formatNumber(done), total: formatNumber(characters.length) });
  while (done < characters.length && !typing.signal.aborted) {
    const keys = strokesOf(characters[done]).flatMap((stroke) => [...stroke.map((key) => [...key, true]), ...stroke.map((key) => [...key, false]).reverse()]);
    for (const key of keys) screen.sendKey(...key);
    done += 1;
    meter.value = done / characters.length;
    say(_("Typing… %(done)s of %(total)s characters", counts()));
    await sleep(keys.length * EVENT_MS);
  }
  const { aborted, reason } = typing.signal;
  typing = null;
  showTyping(false);
  if (!aborted) return dialog.close();
  box.value = characters.slice(done).join("");
  if (!dialog.open) dialog.showModal();
  const ending = reason === "lost" ? _("The connection was lost after %(done)s of %(total)s characters.", counts()) : _("Stopped after %(done)s of %(total)s characters.", counts());
  say([ending, _("The box holds the rest. Check where the text ends in the desktop.")].join(" "), true);
}

function showTyping(isTyping) {
  box.readOnly = isTyping;
  for (const part of dialog.querySelectorAll("[data-if-typing]")) part.hidden = !isTyping;
  for (const part of dialog.querySelectorAll("[data-unless-typing]")) part.hidden = isTyping;
  meter.value = 0;
  (isTyping ? form.querySelector('[value="stop"]') : box).focus();
}

form.addEventListener("submit", (event) => {
  const action = event.submitter.value;
  if (!action) return;
  event.preventDefault();
  if (action === "stop") return typing?.abort("stopped");
  if (!screen) return say(_("Nothing was sent, because the desktop is not connected."), true);
  action === "send" ? send() : checkAndType();
});
layoutList?.addEventListener("change", () => localStorage.setItem(layoutKey, layoutList.value));
form.addEventListener("input", () => say(""));
dialog.addEventListener("close", () => {
  typing?.abort("stopped");
  screen?.focus();
});
