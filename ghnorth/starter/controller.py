"""Two controllers to build on. Each is called once a round, at 06:00."""

from ghnorth import Ending, Greenhouse, Model, system, tool_result, user


def my_script(greenhouse: Greenhouse, below: float = 30) -> None:
    """Run it with `-c controller.py:my_script`, or `-c controller.py:my_script:below=33`."""
    for zone, moisture_pct in greenhouse.read_moisture().items():
        if moisture_pct < below:
            greenhouse.irrigate(zone, minutes=10)


def my_agent(greenhouse: Greenhouse, model: Model) -> Ending:
    """Run it with `-c controller.py:my_agent`. `model` counts turns, and has a budget of them."""
    instructions = "Read the moisture, water the zones to keep them healthy, then end the round."
    messages = [system(f"{instructions}\n{greenhouse.site}"), user(greenhouse.task)]
    while model.has_budget:
        reply = model.ask(messages, greenhouse.tools)
        messages.append(reply.message)
        if reply.ending:
            return reply.ending
        if reply.feedback:
            messages.append(user(reply.feedback))
        elif not reply.calls:
            return Ending("answered", reply.text)
        for call in reply.calls:
            outcome = greenhouse.call(call["name"], call["arguments"])
            messages.append(tool_result(call, outcome.text))
    return model.out_of_budget
