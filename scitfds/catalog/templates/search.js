const box = document.getElementById("search");
const cards = [...document.querySelectorAll(".card")].map((element) => {
  const [title, about, listed] = JSON.parse(element.dataset.search);
  const features = listed.map(([name, words]) => ({ name, bare: folded(name), text: folded(words) }));
  const text = [folded(title), folded(about), ...features.map((one) => one.text)].join("\n");
  return { element, title: folded(title), features, text, page: element.getAttribute("href") };
});

// The feature that has most of the terms, and by its own name if any does; with those terms.
function bestFeature(card, terms) {
  const wanted = terms.filter((term) => !term.pattern.test(card.title));
  let best = { score: 0 };
  card.features.forEach(({ name, bare, text }, place) => {
    const own = wanted.filter((term) => term.pattern.test(text));
    const score = own.length + own.some((term) => term.bare === bare) / 2;
    if (score > best.score) best = { score, name, place, words: own.map((term) => term.word) };
  });
  return best.score ? best : null;
}

function filter() {
  const terms = termsOf(box.value);
  for (const card of cards) {
    const best = bestFeature(card, terms);
    const kept = new URLSearchParams({ q: box.value, ...(best && { filter: best.words.join(" ") }) });
    card.element.hidden = !terms.every((term) => term.pattern.test(card.text));
    card.element.href = card.page + (box.value && `?${kept}`) + (best ? `#feature-${best.place}` : "");
    card.element.querySelector(".hit").textContent = best ? `Found in ${best.name}` : "";
  }
  const shown = cards.filter((card) => !card.element.hidden).length;
  document.getElementById("count").textContent = terms.length ? `${shown} of ${cards.length}` : "";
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
