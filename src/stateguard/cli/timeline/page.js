const search = document.getElementById("search");
const problems = document.getElementById("problems");
const events = [...document.querySelectorAll(".event")].map((item) => [item, item.textContent.toLowerCase()]);

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const [item, text] of events) {
    const wanted = !problems.checked || item.matches(".refusal, .warning");
    item.hidden = !(wanted && words.every((word) => text.includes(word)));
  }
  for (const day of document.querySelectorAll("section")) {
    day.hidden = !day.querySelector(".event:not([hidden])");
  }
  document.getElementById("nothing").hidden = events.some(([item]) => !item.hidden);
}

search.addEventListener("input", filter);
problems.addEventListener("change", filter);
// The check that a refusal links to may be filtered out.
for (const link of document.querySelectorAll(".steps a")) {
  link.addEventListener("click", () => {
    const check = document.querySelector(link.hash);
    check.hidden = check.closest("section").hidden = false;
  });
}
document.querySelector("nav").hidden = false;
