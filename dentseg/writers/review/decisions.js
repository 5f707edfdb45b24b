// The reader's decisions: kept in the browser, and downloaded as COCO with a list of them.
// One is {decision, label, numbers: {predicted: corrected, or "" for no tooth}, undrawn: [numbers]}.
const decisions = new Map();

function decisionOn(entry) {
  if (!decisions.has(entry.stamp)) {
    let stored = null;
    try {
      stored = JSON.parse(localStorage.getItem(`dentseg:${entry.stamp}`));
    } catch { /* the browser keeps nothing; `keep` says so */ }
    decisions.set(entry.stamp, { numbers: {}, undrawn: [], ...stored });
  }
  return decisions.get(entry.stamp);
}

// False if the browser refuses to.
function keep(entry) {
  try {
    localStorage.setItem(`dentseg:${entry.stamp}`, JSON.stringify(decisionOn(entry)));
    return true;
  } catch {
    return false;
  }
}

// A case's file calls `caseLoaded`, just before its script's load event.
function caseLoaded(content) {
  document.currentScript.content = content;
}

function loadCase(entry) {
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = `review/${entry.case.split("/").map(encodeURIComponent).join("/")}.js`;
    script.onload = script.onerror = () => {
      script.remove();
      if (script.content?.stamp === entry.stamp) resolve(script.content);
      else reject(new Error(`review/${entry.case}.js is missing or has changed. Keep that folder beside this page, and reload it.`));
    };
    document.head.append(script);
  });
}

function numberOf(label, decision) {
  return Object.hasOwn(decision.numbers, label) ? decision.numbers[label] : label;
}

// `lost` gains the names of the cases that cannot be loaded.
async function reviewFile(key, entries, lost) {
  const file = { [key]: 1, saved: new Date().toISOString(), decisions: [], images: [], annotations: [], categories: [] };
  const categories = new Map();
  for (const entry of entries.filter((one) => decisionOn(one).decision)) {
    const [decision, content] = [decisionOn(entry), await loadCase(entry).catch(() => null)];
    if (!content) {
      lost.push(entry.case);
      continue;
    }
    const listed = { case: entry.case, file_name: content.file, sha256: content.sha256, decision: decision.decision };
    file.decisions.push(listed);
    if (decision.decision !== "accepted") continue;
    if (content.probabilities) {
      listed.label = decision.label ?? content.label;
      listed.several = content.several;
      continue;
    }
    Object.assign(listed, { corrected: decision.numbers, undrawn: decision.undrawn });
    const id = file.images.length + 1;
    file.images.push({ id, file_name: content.file, width: content.size[0], height: content.size[1] });
    for (const [predicted, counts] of content.masks) {
      const label = numberOf(predicted, decision);
      if (!label) continue;
      if (!categories.has(label)) categories.set(label, categories.size + 1);
      const segmentation = { size: [content.size[1], content.size[0]], counts };
      file.annotations.push({ id: file.annotations.length + 1, image_id: id, category_id: categories.get(label), segmentation, iscrowd: 0 });
    }
  }
  file.categories = [...categories].map(([name, id]) => ({ id, name }));
  return file;
}
