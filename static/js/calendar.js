// A desktop's calendar.
import { HOURS, fetchEvents, say, wallClock } from "./calendars.js";

const element = document.getElementById("calendar");
const form = document.getElementById("booking-form");
const { events, offset, at, opens, maxTime } = element.dataset;
const focus = /^2\d{3}-\d\d-\d\dT\d\d:\d\d/.test(at) ? at : opens;
const DRAFT = "draft";

function later(reading, minutes) {
  return new Date(Date.parse(`${reading}Z`) + minutes * 60000).toISOString().slice(0, 16);
}

function draft() {
  const [start, end] = [form.elements.start.value, form.elements.end.value];
  const times = `${start.slice(11)}–${end.slice(11)}`;
  const event = { id: DRAFT, start, end, title: "Not booked yet", classNames: ["booking-draft"], extendedProps: { times } };
  return start && start < end ? [event] : [];
}

function drawDraft() {
  // The number to be displaced was counted for the old times.
  form.querySelector("[data-for-these-times]")?.remove();
  calendar.removeEventById(DRAFT);
  draft().forEach((event) => calendar.addEvent(event));
}

function choose(start, end) {
  form.elements.start.value = start;
  form.elements.end.value = end;
  calendar.unselect();
  drawDraft();
  document.getElementById("book").focus();
}

function confirmed(question, answer) {
  const dialog = document.getElementById("confirm");
  document.getElementById("confirm-text").textContent = question;
  document.getElementById("confirm-yes").textContent = answer;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function dragged({ event, revert }, choice = "") {
  const [start, end] = [wallClock(event.start), wallClock(event.end)];
  if (event.id === DRAFT) return choose(start, end);
  const body = new URLSearchParams({ start, end, choice, csrf_token: form.elements.csrf_token.value });
  try {
    const response = await fetch(`${event.extendedProps.url}/drag`, { method: "POST", body, headers: { Accept: "application/json" } });
    const answer = await response.json();
    if (answer.displaces && (await confirmed(answer.detail, "Displace"))) return dragged({ event, revert }, "displace");
    const hint = answer.fields ? `${Object.values(answer.fields).join(" ")} Open the booking to set its time.` : answer.detail;
    say(response.ok ? "success" : "danger", hint);
    if (!response.ok) revert();
  } catch {
    say("danger", "The site did not answer. The calendar shows what is booked.");
  }
  calendar.refetchEvents();
}

function content({ event, timeText }) {
  const line = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent });
  if (event.display === "background") return { domNodes: [line("shade-label", event.title)] };
  const times = event.display === "auto" ? event.extendedProps.times : timeText;
  return { domNodes: [line("ec-event-time", times), line("ec-event-title", event.title)] };
}

const calendar = EventCalendar.create(element, {
  view: innerWidth < 700 ? "timeGridDay" : "timeGridWeek",
  headerToolbar: { start: "today prev,next", center: "title", end: "timeGridDay,timeGridWeek" },
  buttonText: (text) => ({ ...text, today: "Today", timeGridDay: "Day", timeGridWeek: "Week" }),
  locale: "en-GB",
  timeZone: offset,
  date: focus.slice(0, 10),
  firstDay: 1,
  height: "max(28rem, 100vh - 15rem)",
  allDaySlot: false,
  nowIndicator: true,
  scrollTime: `${String(Math.max(0, Math.min(8, focus.slice(11, 13) - 1), focus.slice(11, 13) - 8)).padStart(2, "0")}:00`,
  slotHeight: 22,
  snapDuration: "00:15",
  slotEventOverlap: false,
  slotLabelFormat: HOURS,
  eventTimeFormat: HOURS,
  dayHeaderFormat: { weekday: "short", day: "numeric" },
  selectable: true,
  selectLongPressDelay: 300,
  lazyFetching: false,
  eventSources: [{ events: async (range) => [...(await fetchEvents(events, range)), ...draft()] }],
  loading: (busy) => element.setAttribute("aria-busy", busy),
  select: ({ startStr, endStr }) => choose(startStr.slice(0, 16), endStr.slice(0, 16)),
  dateClick: ({ dateStr }) => choose(dateStr.slice(0, 16), later(dateStr.slice(0, 16), Math.min(60, maxTime))),
  eventClick: ({ event }) => event.extendedProps.url && location.assign(event.extendedProps.url),
  eventDrop: (drop) => dragged(drop),
  eventResize: (resize) => dragged(resize),
  eventContent: content,
});

form.addEventListener("change", drawDraft);
setInterval(() => document.hidden || element.querySelector(".ec-dragging, .ec-selecting") || calendar.refetchEvents(), 60000);
