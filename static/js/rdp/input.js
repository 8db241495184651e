// Sends the keyboard and the pointer to the RDP session.
//
// IronRDP's own element for this is not used: it needs inline styles, and can paste only in
// browsers that let a page read the clipboard at any time.
import scancodes from "../../vendor/novnc/core/input/xtscancodes.js";
import * as clipboard from "./clipboard.js";

const canvas = document.querySelector("#screen canvas");
const isMac = navigator.platform.startsWith("Mac");
const LOCKS = ["ScrollLock", "NumLock", "CapsLock", "KanaMode"];

let backend, session;
// Input waits its turn here, so that Ctrl+V cannot overtake what it is to paste.
let queue = Promise.resolve();
let lastLocks;

export function attach(iron, opened) {
  [backend, session, lastLocks] = [iron.Backend, opened, undefined];
}

export function detach() {
  session = null;
}

function inTurn(work) {
  queue = queue.then(() => session && work()).catch(reportError);
}

function send(name, ...values) {
  inTurn(() => {
    const transaction = new backend.InputTransaction();
    transaction.addEvent(backend.DeviceEvent[name](...values));
    session.applyInputs(transaction);
  });
}

export function sendCtrlAltDel() {
  const keys = ["ControlLeft", "AltLeft", "Delete"].map((code) => scancodes[code]);
  for (const key of keys) send("keyPressed", key);
  for (const key of keys.reverse()) send("keyReleased", key);
}

function onKey(event) {
  const down = event.type === "keydown";
  // The browser hands over its clipboard only if it is left to handle this key.
  if (down && (isMac ? event.metaKey : event.ctrlKey) && !event.altKey && event.key.toLowerCase() === "v") inTurn(clipboard.pasted);
  else event.preventDefault();

  // A Mac has no Num Lock, and its number pad always types digits.
  const locks = LOCKS.map((name) => event.getModifierState(name) || (isMac && name === "NumLock"));
  if (String(locks) !== lastLocks) inTurn(() => session.synchronizeLockKeys(...locks));
  lastLocks = String(locks);
  if (LOCKS.includes(event.key)) return;

  // On a Mac, Cmd stands for Ctrl. The browser there does not say when a key is released under Cmd.
  const key = scancodes[isMac ? event.code.replace("Meta", "Control") : event.code];
  if (!key) return;
  send(down ? "keyPressed" : "keyReleased", key);
  if (down && isMac && event.metaKey && event.key !== "Meta") send("keyReleased", key);
}

function move(event) {
  const box = canvas.getBoundingClientRect();
  const along = (offset, shown, pixels) => Math.min(Math.max(Math.round((offset * pixels) / shown), 0), pixels - 1);
  send("mouseMove", along(event.clientX - box.left, box.width, canvas.width), along(event.clientY - box.top, box.height, canvas.height));
}

// Pointer events report a second button as a move, so the buttons are compared each time. The index
// is IronRDP's number for a button, and the value is its bit in `event.buttons`.
const BUTTON_BITS = [1, 4, 2, 8, 16];
let held = 0;
function onPointer(event) {
  if (event.type === "pointerdown") canvas.setPointerCapture(event.pointerId);
  move(event);
  BUTTON_BITS.forEach((bit, button) => {
    if ((held ^ event.buttons) & bit) send(event.buttons & bit ? "mouseButtonPressed" : "mouseButtonReleased", button);
  });
  held = event.buttons;
}

function onWheel(event) {
  event.preventDefault();
  // RDP counts upwards and to the right. Its units have the same numbers as the browser's.
  if (event.deltaY) send("wheelRotations", true, -event.deltaY, event.deltaMode);
  if (event.deltaX) send("wheelRotations", false, event.deltaX, event.deltaMode);
}

for (const name of ["keydown", "keyup"]) canvas.addEventListener(name, onKey);
for (const name of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) canvas.addEventListener(name, onPointer);
canvas.addEventListener("wheel", onWheel, { passive: false });
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
canvas.addEventListener("blur", () => inTurn(() => session.releaseAllInputs()));
