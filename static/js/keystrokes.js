// Works out which keys to press in order to type a text in a guest.
//
// A character becomes a list of strokes. A stroke is a list of keys, of which all but the last are
// held down. A key is its X keysym and its DOM code, as noVNC's `sendKey` takes them.
import KeyTable from "../vendor/novnc/core/input/keysym.js";
import keysyms from "../vendor/novnc/core/input/keysymdef.js";
import scancodes from "../vendor/novnc/core/input/xtscancodes.js";
import { keyMaps, keysym2ucs, keysym_to_name } from "../vendor/vnc-keymaps/index.js";
import { locale } from "./i18n.js";
import { LAYOUT_NAMES } from "./layout_names.js";

const MODIFIERS = { shift: [KeyTable.XK_Shift_L, "ShiftLeft"], altgr: [KeyTable.XK_ISO_Level3_Shift, "AltRight"] };
const WHITE_SPACE = { "\n": [KeyTable.XK_Return, "Enter"], "\t": [KeyTable.XK_Tab, "Tab"] };
// A dead key types nothing, and puts its accent on the next letter. These are Unicode's marks for them.
const DEAD_KEYS = { "\u0300": "grave", "\u0301": "acute", "\u0302": "circumflex", "\u0303": "tilde", "\u0308": "diaeresis", "\u030c": "caron" };
// Before a space, a dead key types the accent itself.
const BARE_ACCENTS = { "`": "grave", "^": "circumflex", "~": "tilde" };

// The layouts also list the number pad and keys that few keyboards have, which guests treat differently.
const TYPING_KEY = /^(Key|Digit|Intl|Bracket|Back(quote|slash)$|Minus|Equal|Semicolon|Quote|Comma|Period|Slash|Space)/;
const codes = new Map(Object.entries(scancodes).flatMap(([code, number]) => (TYPING_KEY.test(code) ? [[number, code]] : [])));
const keysymsByName = new Map(keysym_to_name.map(([keysym, name]) => [name, keysym]));

// This counts the layouts that have each entry.
const popularity = new Map();
for (const entry of Object.values(keyMaps).flatMap((layout) => layout.map)) popularity.set(String(entry), (popularity.get(String(entry)) ?? 0) + 1);

export const layouts = Object.entries(keyMaps)
  .map(([id, { description }]) => ({ id, name: LAYOUT_NAMES[description] ?? description }))
  .sort((one, other) => one.name.localeCompare(other.name, locale));

// A character can often be typed in several ways, and the lowest cost wins. The layouts are those of
// X, which gives most of them the same extra characters under AltGr. The one that is printed on a
// country's keys, and that Windows has too, is the rarest, and is seldom on a letter.
function cost(entry) {
  const [, scancode, ...modifiers] = entry;
  const code = codes.get(scancode);
  const forAltGr = modifiers.includes("altgr") ? 1000 + 50 * code.startsWith("Key") : 0;
  // Systems disagree about the extra key beside the left Shift, unless the layout needs it.
  return forAltGr + 500 * (code === "IntlBackslash") + 100 * modifiers.length + popularity.get(String(entry));
}

function characterOf(name) {
  const point = /^U[0-9A-F]{4,}$/.test(name) ? parseInt(name.slice(1), 16) : keysym2ucs(keysymsByName.get(name) ?? 0);
  return point >= 0x20 ? String.fromCodePoint(point) : null;
}

// Returns the best stroke for each character of a layout, and for each dead key by its name.
function strokesOf({ map }) {
  const hasAltGr = map.some(([name, scancode]) => name === "ISO_Level3_Shift" && scancode === 0xb8);
  const isUsable = ([, scancode, ...modifiers]) => codes.has(scancode) && modifiers.every((name) => name === "shift" || (name === "altgr" && hasAltGr));
  const strokes = new Map();
  for (const [name, scancode, ...modifiers] of map.filter(isUsable).sort((one, other) => cost(other) - cost(one))) {
    const character = characterOf(name);
    const keysym = character ? keysyms.lookup(character.codePointAt(0)) : keysymsByName.get(name);
    strokes.set(character ?? name, [...modifiers.map((modifier) => MODIFIERS[modifier]), [keysym, codes.get(scancode)]]);
  }
  return strokes;
}

// Returns a function that gives a character's strokes on this layout, or null if it has none.
export function onLayout(id) {
  const strokes = strokesOf(keyMaps[id]);
  const usesAltGr = (way) => way.some((stroke) => stroke.includes(MODIFIERS.altgr));
  return (character) => {
    if (character in WHITE_SPACE) return [[WHITE_SPACE[character]]];
    const [letter, mark, ...more] = character.normalize("NFD");
    const ways = [[character], [`dead_${BARE_ACCENTS[character]}`, " "], more.length ? [""] : [`dead_${DEAD_KEYS[mark]}`, letter]];
    const possible = ways.map((way) => way.map((name) => strokes.get(name))).filter((way) => way.every(Boolean));
    return possible.find((way) => !usesAltGr(way)) ?? possible[0] ?? null;
  };
}

// Tells whether guests that have this layout may still disagree about the character's strokes.
export function isDoubtful(id, character, strokes, isLinux) {
  // Every system has its own list of the letters that take each accent. They agree on Latin-1.
  if (strokes.length > 1 && character.codePointAt(0) > 0xff) return true;
  // German and French are known only without their dead keys, though most guests have those.
  if (keyMaps[id].description.includes("no dead keys") && /[`^~´¨]/.test(character)) return true;
  return !isLinux && strokes.some((stroke) => stroke.includes(MODIFIERS.altgr));
}

// A VNC server inside the guest is sent characters, and finds their keys by itself.
export function byCharacter(character) {
  if (character in WHITE_SPACE) return [[WHITE_SPACE[character]]];
  return /\p{Cc}/u.test(character) ? null : [[[keysyms.lookup(character.codePointAt(0)), null]]];
}
