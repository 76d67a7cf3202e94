const box = document.getElementById("search");
const cards = [...document.querySelectorAll(".card")];

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const card of cards) {
    card.hidden = !words.every((word) => card.dataset.search.includes(word));
  }
  const shown = cards.filter((card) => !card.hidden).length;
  document.getElementById("count").textContent = words.length ? `${shown} of ${cards.length}` : "";
  document.getElementById("nothing").hidden = shown > 0;
}

box.addEventListener("input", filter);
// Going back in the browser restores the box's text.
addEventListener("pageshow", filter);
