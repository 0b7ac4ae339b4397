function choose(line, origin) {
  for (const row of document.querySelectorAll("[data-line]")) row.classList.toggle("chosen", row.dataset.line === line);
  for (const column of document.querySelectorAll("pre")) {
    const first = column.querySelector(".chosen");
    if (first && !column.contains(origin)) column.scrollTop = first.offsetTop - column.clientHeight / 3;
  }
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest("[data-line]");
  if (row) choose(row.dataset.line, row);
  target.closest("#passes h2")?.parentElement.classList.toggle("folded");
});
