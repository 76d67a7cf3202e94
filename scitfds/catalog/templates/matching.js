const LETTERS = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe" };

function unaccented(text) {
  const bare = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return bare.replace(/[øłđðıßæœ]/g, (letter) => LETTERS[letter]);
}

// Text as it is searched: without case, accents or punctuation.
const folded = (text) => unaccented(text).replace(/[^\p{L}\p{N}\s]/gu, "");

// A pattern for each word. "wide-sensors" fits "wide_sensors", "WideSensors" and "wide sensors".
function termsOf(query) {
  return query.split(/\s+/).flatMap((word) => {
    const parts = unaccented(word).match(/[\p{L}\p{N}]+/gu);
    return parts ? [{ word, bare: parts.join(""), pattern: new RegExp(parts.join(" ?"), "u") }] : [];
  });
}
