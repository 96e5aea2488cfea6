// What the browser remembers. One that blocks storage just forgets.

export function recall(name, storage = "localStorage") {
  try {
    return window[storage].getItem(`trodden ${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value, storage = "localStorage") {
  try {
    window[storage].setItem(`trodden ${name}`, value);
  } catch {
    // nothing is lost but a convenience
  }
}
