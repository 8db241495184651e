// The booking calendar and the planning timeline share this code.
// All of their times are wall-clock times, which the server converts with the person's zone.
import { _, locale } from "./i18n.js";
import { showMessage } from "./messages.js";

const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

// These name the arrows in a view of one day and of one week, which the library has only in English.
export const dayArrows = (text) => ({ ...text, prev: _("Previous day"), next: _("Next day") });
export const weekArrows = (text) => ({ ...text, prev: _("Previous week"), next: _("Next week") });

export function sharedOptions(element) {
  return {
    locale,
    timeZone: element.dataset.offset,
    nowIndicator: true,
    slotLabelFormat: HOURS,
    eventTimeFormat: HOURS,
    selectable: true,
    lazyFetching: false,
    loading: (busy) => element.setAttribute("aria-busy", busy),
    eventClick: ({ event }) => event.extendedProps.url && location.assign(event.extendedProps.url),
  };
}

export function addMinutes(time, minutes) {
  return new Date(Date.parse(`${time}Z`) + minutes * 60000).toISOString().slice(0, 16);
}

// Returns the event with a copy of its wall-clock times, which `draggedTimes` needs.
export function withWallClock(event) {
  return { ...event, extendedProps: { ...event.extendedProps, wallClock: [event.start.slice(0, 16), event.end.slice(0, 16)] } };
}

// Returns the start and end that an event shows after a drag, by adding the distance to its old times.
// The library's own Dates are in the browser's zone, which cannot express an hour that its clocks skip.
export function draggedTimes({ event, delta, startDelta = delta, endDelta = delta }) {
  const [start, end] = event.extendedProps.wallClock;
  return [addMinutes(start, startDelta.seconds / 60), addMinutes(end, endDelta.seconds / 60)];
}

let loadFailure = null;

// Fetches the events of a range of days. If that fails it throws, and the library keeps the events that it has.
export async function fetchEvents(url, { startStr, endStr }, filters = {}) {
  const range = new URLSearchParams({ ...filters, start: startStr.slice(0, 10), end: endStr.slice(0, 10) });
  try {
    const response = await fetch(`${url}?${range}`, { headers: { Accept: "application/json" } });
    if (!response.ok) throw new Error(response.statusText);
    const events = await response.json();
    loadFailure?.remove();
    return events.map(withWallClock);
  } catch (error) {
    if (!loadFailure?.isConnected) loadFailure = showMessage("danger", _("The calendar could not be loaded, so it may be out of date. We keep trying."));
    throw error;
  }
}

// Loads the events again whenever the page around the calendar has been refreshed.
export function followPage(calendar) {
  document.addEventListener("refreshed", () => calendar.refetchEvents());
}
