// Shows an example of what a rule's numbers mean, while they are typed.

const form = document.getElementById("rule-form");
const BOOKED_AT = 17 * 60;

function clock(minutes) {
  const two = (number) => String(number).padStart(2, "0");
  const days = Math.floor(minutes / 1440);
  const later = days === 0 ? "" : days === 1 ? " the next day" : `, ${days} days later`;
  return `${two(Math.floor(minutes / 60) % 24)}:${two(minutes % 60)}${later}`;
}

function explain() {
  const [forbid, max, items] = ["forbid_time", "max_time", "max_items"].map((name) => form.elements[name].valueAsNumber);
  const known = [forbid, max, items].every((number) => Number.isInteger(number) && number >= 0);
  document.getElementById("example").textContent = known
    ? `Booked at 17:00, the earliest start is ${clock(BOOKED_AT + forbid)}, and that booking ends by ` +
      `${clock(BOOKED_AT + forbid + max)}. All of the rule's people together run at most ${items} at once.`
    : "Fill in the numbers to see an example.";
}

form.addEventListener("input", explain);
explain();
