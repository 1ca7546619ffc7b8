"use strict";
// The server renders all HTML. This script swaps it in without a reload, to keep the scroll position and the focus.
// It uses copyText from page.js.
{
  const POLL_INTERVAL_MS = 60 * 1000;
  const ARROW_KEY_STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  const main = document.querySelector("main");
  const getById = (id) => document.getElementById(id);
  const isUnsaved = (draft) => Boolean(draft) && draft.value !== draft.dataset.saved;
  let activeCellId;
  let isRequestPending = false;

  // Make `cell` the grid's only tab stop. The arrow keys move between cells.
  function setActiveCell(cell) {
    for (const link of main.querySelectorAll(".grid a")) link.tabIndex = link === cell ? 0 : -1;
    activeCellId = cell?.id;
  }

  // Show the `editor` dialog beside `cell`, and return the focus to `cell` when it closes.
  function openEditor(editor, cell) {
    editor.removeAttribute("open");
    editor.showModal();
    const cellRect = cell.getBoundingClientRect();
    const left = cellRect.right + editor.offsetWidth + 16 < innerWidth ? cellRect.right + 6 : cellRect.left - editor.offsetWidth - 6;
    const top = Math.min(cellRect.top, innerHeight - editor.offsetHeight - 8);
    editor.style.setProperty("--left", `${Math.max(left, 8)}px`);
    editor.style.setProperty("--top", `${Math.max(top, 8)}px`);
    const firstField = editor.querySelector("[name=low]") ?? editor.querySelector("[name=reason]");
    firstField.select();
    firstField.focus();
    const scrollToOtherCities = () => setTimeout(() => editor.scrollTo(0, editor.scrollHeight));
    editor.querySelector("summary")?.addEventListener("click", scrollToOtherCities);
    editor.addEventListener("close", () => {
      editor.remove();
      cell.classList.remove("edited");
      cell.focus();
    });
  }

  // Set up newly rendered content: fill in the author, choose the active cell and open its editor if there is one.
  function initializeContent() {
    for (const field of main.querySelectorAll("[name=author]")) field.value ||= sessionStorage.author ?? "";
    const edited = main.querySelector(".edited");
    setActiveCell(edited ?? getById(activeCellId) ?? main.querySelector(".cell[href]") ?? main.querySelector(".grid a"));
    if (getById("unsaved")) getById("unsaved").hidden = !isUnsaved(getById("draft"));
    if (edited) openEditor(getById("editor"), edited);
  }

  // Show `text` at the top of `container`, replacing any earlier error.
  function showError(container, text) {
    getById("problem")?.remove();
    const notice = Object.assign(document.createElement("p"), { id: "problem", role: "alert", textContent: text });
    notice.className = "notice alarm wide";
    container.prepend(notice);
    notice.scrollIntoView({ block: "nearest" });
  }

  // Fetch `url` and replace the content of <main> with the response, keeping an unsaved paragraph and the position.
  // If the response is not a bulletin, show an error near `source`, the link or form that made the request.
  async function replaceContent(source, url, options) {
    if (isRequestPending) return;
    isRequestPending = true;
    const html = await fetch(url, options).then((response) => response.text()).catch(() => "");
    isRequestPending = false;
    const page = new DOMParser().parseFromString(html, "text/html");
    if (!page.querySelector(".grid")) {
      const errorElements = page.querySelectorAll("main h1, main h1 + p");
      const errorPageText = [...errorElements].map((part) => part.textContent).join(" · ");
      const message = errorPageText || page.body.textContent.trim();
      return showError(source.closest("form") ?? main, message || getById("superseded").dataset.unreachable);
    }
    const draft = getById("draft");
    const scrollLeft = main.querySelector(".scroll").scrollLeft;
    const isParagraph = source.id === "paragraph";
    const draftVersion = isUnsaved(draft) && !isParagraph && draft.form.elements.version.value;
    const top = getById(activeCellId)?.getBoundingClientRect().top;
    main.replaceChildren(...page.querySelector("main").children);
    main.querySelector(".scroll").scrollLeft = scrollLeft;
    if (draftVersion) {
      getById("draft").value = draft.value;
      // Keep the version that the draft was based on, so that saving it still detects a concurrent edit.
      getById("paragraph").elements.version.value = draftVersion;
    }
    if (getById(activeCellId) && !isParagraph) scrollBy(0, getById(activeCellId).getBoundingClientRect().top - top);
    initializeContent();
    if (!getById("editor")) (getById("problem") ?? getById(isParagraph ? "save-paragraph" : activeCellId))?.focus();
  }

  // Ask the server whether the bulletin has changed. If so, show the notice, add it to the text and return true.
  async function checkSuperseded() {
    const notice = getById("superseded");
    if (!notice?.dataset.version) return false;
    const query = new URLSearchParams({ city: notice.dataset.city, version: notice.dataset.version });
    const response = await fetch(`${location.origin}/bulletin/superseded?${query}`).catch(() => null);
    if (response?.ok && (await response.json()) && notice.hidden && notice.isConnected) {
      notice.hidden = false;
      getById("text").append("\n" + notice.querySelector("span").textContent);
    }
    return !notice.hidden;
  }

  main.addEventListener("click", async (event) => {
    const control = event.target.closest("a, button");
    if (control?.matches("[data-swap]") && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      if (control.matches(".cell")) setActiveCell(control);
      const { version } = getById("superseded").dataset;
      replaceContent(control, `${location.origin}/bulletin${control.search}&since=${version}`);
    } else if (control?.matches(".tick-all")) {
      const checkboxes = [...control.parentElement.querySelectorAll("[type=checkbox]")];
      const checked = checkboxes.some((checkbox) => !checkbox.checked);
      for (const checkbox of checkboxes) checkbox.checked = checked;
    } else if (control?.matches("#copy, [download]")) {
      if (control.id === "copy") copyText(getById("text"), control);
      if (isUnsaved(getById("draft"))) getById("unsaved").scrollIntoView({ block: "center" });
      if ((await checkSuperseded()) && control.id === "copy") copyText(getById("text"), control);
    }
  });

  main.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (form.method !== "post") return;
    event.preventDefault();
    const question = submitter?.dataset.question;
    if (question && isUnsaved(getById("draft")) && !confirm(question)) return;
    sessionStorage.author = form.elements.author.value;
    const path = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const body = new URLSearchParams(new FormData(form, submitter));
    replaceContent(form, location.origin + path, { method: "POST", body });
  });

  main.addEventListener("input", ({ target }) => {
    if (target.id === "draft") getById("unsaved").hidden = !isUnsaved(target);
  });

  main.addEventListener("keydown", (event) => {
    const currentCell = event.target.closest(".grid tr > *");
    if (!currentCell || !ARROW_KEY_STEPS[event.key] || event.altKey) return;
    event.preventDefault();
    const [rowStep, columnStep] = ARROW_KEY_STEPS[event.key];
    const { rows } = currentCell.closest("table");
    let row = currentCell.parentElement.rowIndex + rowStep;
    let column = currentCell.cellIndex + columnStep;
    // Skip cells without a link, up to the edge of the grid.
    while (rows[row] && rows[0].cells[column]) {
      const link = rows[row].cells[column]?.querySelector("a[href]");
      if (link) {
        setActiveCell(link);
        link.focus();
        return;
      }
      row += rowStep;
      column += columnStep;
    }
  });

  addEventListener("beforeunload", (event) => {
    if (isUnsaved(getById("draft"))) event.preventDefault();
  });
  addEventListener("focus", checkSuperseded);
  setInterval(checkSuperseded, POLL_INTERVAL_MS);
  initializeContent();
}
