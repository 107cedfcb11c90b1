"""Home Assistant's core with its MQTT integration, on loopback. Its own Python runs this.

Each line of input gets every entity's state as JSON. A line that is not empty is first chosen in the gate's control.
"""

import asyncio
import json
import sys
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component


async def main(folder, broker, port, password):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    for name in ("homeassistant", "http", "mqtt"):
        assert await async_setup_component(hass, name, {"http": {"server_host": "127.0.0.1", "server_port": int(port)}})
    if not hass.config_entries.async_entries("mqtt"):
        flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
        login = {"broker": "127.0.0.1", "port": int(broker), "username": "box", "password": password}
        login["other_settings"] = {"set_client_cert": False, "set_ca_cert": "off"}
        done = await hass.config_entries.flow.async_configure(flow["flow_id"], login)
        assert done["type"] == "create_entry", done
    await hass.async_start()
    while line := await asyncio.to_thread(sys.stdin.readline):
        if option := line.strip():
            choice = {"entity_id": "select.yard_gate_teach", "option": option}
            await hass.services.async_call("select", "select_option", choice, blocking=True)
        print(json.dumps({state.entity_id: state.state for state in hass.states.async_all()}), flush=True)  # noqa: T201
    await hass.async_stop()


asyncio.run(main(*sys.argv[1:]))
