const box = document.getElementById("search");
const cards = [...document.querySelectorAll(".card")].map((element) => {
  const [name, about, features] = JSON.parse(element.dataset.search);
  const text = [name, about, ...features.map(([, words]) => words)].join(" ");
  return { element, name, features, text, page: element.getAttribute("href") };
});

// The place of the feature that has most of the words, and by its own name if any does; or -1.
function bestFeature(card, words) {
  const wanted = words.filter((word) => !card.name.includes(word));
  const scores = card.features.map(([name, text]) =>
    wanted.filter((word) => text.includes(word)).length + wanted.includes(name.toLowerCase()) / 2);
  const best = scores.reduce((a, b) => Math.max(a, b), 0);
  return best ? scores.indexOf(best) : -1;
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const card of cards) {
    const place = bestFeature(card, words);
    card.element.hidden = !words.every((word) => card.text.includes(word));
    card.element.setAttribute("href", place < 0 ? card.page : `${card.page}#feature-${place}`);
    card.element.querySelector(".hit").textContent = place < 0 ? "" : `Found in ${card.features[place][0]}`;
  }
  const shown = cards.filter((card) => !card.element.hidden).length;
  document.getElementById("count").textContent = words.length ? `${shown} of ${cards.length}` : "";
  document.getElementById("nothing").hidden = shown > 0;
}

function restore() {
  box.value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
  filter();
}

box.addEventListener("input", () => {
  history.replaceState(null, "", box.value ? `#${new URLSearchParams({ q: box.value })}` : "#");
  filter();
});
addEventListener("hashchange", restore);
addEventListener("pageshow", restore);
