// The session key is in localStorage, which belongs to this port alone. A cookie would not.
const slot = "session";

export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 if the service did not answer
  }
}

async function request(path, options) {
  let reply, value;
  try {
    reply = await fetch(path, { ...options, credentials: "omit", headers: { Authorization: `Bearer ${localStorage.getItem(slot)}` } });
    value = await reply.json();
  } catch {
    throw new Failure(0, "the service does not answer");
  }
  if (!reply.ok) throw new Failure(reply.status, value.error);
  return value;
}

export function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, v]) => v !== undefined && v !== "")));
  return text && `?${text}`;
}

export const get = (path, values = {}, signal) => request(path + query(values), { signal });
export const post = (path, value) => request(path, { method: "POST", body: JSON.stringify(value) });

export async function signIn(code) {
  localStorage.setItem(slot, await post("/sign-in", code));
}

export async function signOut() {
  await post("/api/sign-out", {});
  localStorage.removeItem(slot);
}
