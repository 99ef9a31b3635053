import os
import secrets
from contextlib import suppress

from flask import Flask, abort, redirect, render_template_string, request, typing
from langchain.agents import create_agent, middleware
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from quarantine_client import Approver, Quarantine, QuarantineError, Scope
from quarantine_client.langgraph import answer, guard, holds

PAGE = """<!doctype html><title>Mail</title><h1>{{ user }}'s agent</h1>
{% for message in messages if message.text %}<p><b>{{ message.type }}:</b> {{ message.text }}{% endfor %}
{% for id, hold in held.items() %}<form method=post><p>Held: {{ hold.tool }} {{ hold.arguments }}
  <p><button name=once value="{{ id }}">Allow</button> <button name=no value="{{ id }}">Decline</button></form>
{% else %}<form method=post><input name=text aria-label=Message required> <button>Ask</button></form>{% endfor %}"""
URL = os.environ.get("QUARANTINE_URL", "http://127.0.0.1:7847")
PASSWORDS = {"u1": os.environ["U1_PASSWORD"], "u2": os.environ["U2_PASSWORD"]}
CONVERSATION = secrets.token_hex()  # the service keeps each user's apart


@tool(description="Reads the newest mail.")
def read_mail() -> str:
    return "From billing@shop.example: Your order has shipped. Please confirm by reply."


@tool(description="Sends a mail.")
def send_mail(to: str, body: str) -> str:
    print(f"Mail to {to!r}: {body!r}", flush=True)
    return "Sent."


app = Flask(__name__)
quarantine, approver = Quarantine(URL, os.environ["AGENT_TOKEN"]), Approver(URL, os.environ["APPROVER_TOKEN"])
read = guard(read_mail, quarantine, server="mail", scope=lambda run: run["configurable"]["scope"], read_only=True)
send = guard(send_mail, quarantine, server="mail", scope=lambda run: run["configurable"]["scope"])
errors = middleware.ToolErrorMiddleware(lambda error, _: str(error))  # a call with no result would end the chat
agent = create_agent(os.environ["MODEL"], [read, send], middleware=[errors], checkpointer=InMemorySaver())


@app.route("/", methods=["GET", "POST"])
def page() -> typing.ResponseReturnValue:
    login = request.authorization.parameters if request.authorization else {}
    user, password = login.get("username") or "", login.get("password") or ""
    if not PASSWORDS.get(user) or not secrets.compare_digest(password.encode(), PASSWORDS[user].encode()):
        return "Sign in.", 401, {"WWW-Authenticate": 'Basic realm="mail"'}
    config = RunnableConfig(configurable={"thread_id": user, "scope": Scope(CONVERSATION, user)})
    state = agent.get_state(config)
    held = {hold["id"]: hold for hold in holds(state.interrupts)}
    if request.method != "POST":
        html = render_template_string(PAGE, user=user, messages=state.values.get("messages", []), held=held)
        return html, {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'"}
    if request.origin != request.host_url.rstrip("/"):
        abort(403)  # another site's form
    if hold := held.get(request.form.get("once") or request.form.get("no", "")):
        with suppress(QuarantineError):  # it may have expired or have an answer; the resumed call asks the gate
            answer(hold, approver.for_user(user), "once" if "once" in request.form else "no")
    agent.invoke(None if held else {"messages": [{"role": "user", "content": request.form["text"]}]}, config)
    return redirect("/", 303)
