"""What kind of sensor a value is in Home Assistant, which drops one whose unit and device class do not go together."""

from edgeunidg.config import ValueSettings
from edgeunidg.errors import UserError

_ENERGY = "Wh kWh MWh GWh kJ MJ GJ kcal Mcal Gcal"
_VOLUME = "m³ L mL gal ft³ CCF MCF"
_EITHER = {"weight": "mg g kg oz lb st", "distance": "mm cm m km in ft yd mi", "duration": "ms s min h d"}
# The units of each device class, for a total and for a measurement.
UNITS = {
    "total_increasing": {
        "energy": _ENERGY,
        "water": "m³ L gal ft³ CCF MCF",
        "gas": "m³ L ft³ CCF MCF",
        "volume": _VOLUME,
        **_EITHER,
    },
    "measurement": {
        "temperature": "°C °F K",
        "pressure": "Pa hPa kPa mbar bar psi mmHg inHg",
        "power": "mW W kW MW",
        "voltage": "mV V kV",
        "current": "mA A",
        "frequency": "Hz kHz MHz",
        "speed": "m/s km/h mph kn",
        "volume_flow_rate": "m³/h L/h L/min L/s gal/min ft³/min",
        "volume_storage": _VOLUME,
        "energy_storage": _ENERGY,
        "humidity": "%",
        "moisture": "%",
        "battery": "%",
        **_EITHER,
    },
}


def state_class(value: ValueSettings) -> str:
    return "total_increasing" if value.digits and value.rising else "measurement"


def device_class(value: ValueSettings) -> str | None:
    """Only the owner knows whether a meter in m³ is for water or gas. Until they say, it is a plain volume."""
    if value.device_class or value.count:
        return value.device_class
    fitting = [name for name, units in UNITS[state_class(value)].items() if value.unit in units.split()]
    return fitting[0] if len(fitting) == 1 else "volume" if "volume" in fitting else None


def check_device_class(value: ValueSettings, where: str = "") -> None:
    """`where` starts the keys in a message."""
    if value.device_class is None:
        return
    classes, name = UNITS[state_class(value)], value.device_class
    if name not in classes:
        kind = "a count" if value.count else "a rising meter" if value.rising else "a display that may fall"
        raise UserError(
            f"'{where}device-class' cannot be {name!r} for {kind}. Choose from {', '.join(classes)}.",
            field="device_class",
        )
    if value.unit not in (units := classes[name].split()):
        raise UserError(f"'{where}unit': for {name}, Home Assistant needs one of {', '.join(units)}.", field="unit")
