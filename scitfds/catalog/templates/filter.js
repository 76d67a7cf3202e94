for (const box of document.querySelectorAll(".filter input")) {
  const rows = [...box.closest("section").querySelectorAll("tr[data-search]")];
  const count = box.nextElementSibling;
  const all = count.textContent;
  box.hidden = false;
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of rows) row.hidden = !words.every((word) => row.dataset.search.includes(word));
    count.textContent = words.length ? `${rows.filter((row) => !row.hidden).length} of ${all}` : all;
  });
}
