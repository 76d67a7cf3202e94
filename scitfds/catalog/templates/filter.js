// The address holds `filter`, the index's search as `q`, and `#feature-N` for a feature's numbers.
const box = document.getElementById("filter");
const region = document.getElementById("filtered");
const nav = document.querySelector("nav");
const rows = [...region.querySelectorAll("[data-search]")].map((element) => (
  { element, text: folded(element.dataset.search), type: element.dataset.type }));
const features = [...region.querySelectorAll("#features [data-search]")];
const numbersOf = (place, more = "") => region.querySelector(`#statistics [data-feature="${place}"]${more}`);

function filter() {
  const terms = termsOf(box.value);
  // A type fits only from its start, or "64" would find every float64.
  const fits = (row, term) => term.pattern.test(row.text) || row.type.startsWith(term.bare);
  for (const row of rows) row.element.hidden = !terms.every((term) => fits(row, term));
  for (const row of region.querySelectorAll("#statistics [data-feature]:not([hidden])")) {
    features[row.dataset.feature].hidden = false;
  }
  for (const group of region.querySelectorAll(".group, #features .table")) {
    group.hidden = !group.querySelector("[data-search]:not([hidden])");
  }
  const shown = features.filter((row) => !row.hidden).length;
  box.nextElementSibling.textContent = terms.length ? `${shown} of ${features.length} features` : "";
  region.classList.toggle("narrowed", terms.length > 0);
}

function showFeature() {
  const place = location.hash.match(/^#feature-(\d+)$/)?.[1];
  const row = place && (numbersOf(place, ":not([hidden])") ?? features[place]);
  region.querySelector(".found")?.classList.remove("found");
  row?.classList.add("found");
  row?.scrollIntoView();
}

const fitNav = () => document.body.style.setProperty("--nav", `${nav.getBoundingClientRect().height}px`);
new ResizeObserver(fitNav).observe(nav);
fitNav();
features.forEach((row, place) => {
  if (!numbersOf(place)) return;
  const link = Object.assign(document.createElement("a"), { href: `#feature-${place}`, title: "Its statistics" });
  link.append(...row.cells[0].childNodes);
  row.cells[0].append(link);
});

function restore() {
  const kept = new URLSearchParams(location.search);
  if (kept.get("q")) document.querySelector(".back").hash = new URLSearchParams({ q: kept.get("q") });
  box.value = kept.get("filter") ?? "";
  filter();
  showFeature();
}

box.parentElement.hidden = false;
box.addEventListener("input", () => {
  const address = new URL(location);
  if (box.value) address.searchParams.set("filter", box.value);
  else address.searchParams.delete("filter");
  address.hash = "features";
  history.replaceState(null, "", address);
  filter();
  showFeature();
  if (region.getBoundingClientRect().top < 0) document.getElementById("features").scrollIntoView();
});
// Also after a link within the page.
addEventListener("popstate", restore);
addEventListener("pageshow", restore);
restore();
