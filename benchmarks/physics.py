"""Three checks of the physics: python benchmarks/physics.py [WAGENINGEN_DIR] [PLOT.png]"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ghnorth.inputs.scenario_files import load_scenario
from ghnorth_sim.hydrology.demand import IndoorClimate, compute_demand_mm, compute_indoor_climate
from ghnorth_sim.hydrology.soil import Soil
from ghnorth_sim.settings import Crop, Medium
from ghnorth_sim.weather.sun import MJ_PER_WATT_HOUR

# Example 37's field: capacity 0.32, wilting 0.12, roots to 0.8 m, p 0.40, 55 mm depleted.
CAPACITY_MM, START_DEPLETION_MM = 256, 55
FIELD = Medium(
    depth_mm=800,
    wilting_pct=12,
    stress_begins_pct=24,
    capacity_pct=32,
    saturation_pct=60,
    start_pct=(CAPACITY_MM - START_DEPLETION_MM) / 8,
    drain_minutes=1440,
)
EXAMPLE_37_MM = [61, 67, 72.8, 78.3, 83.4, 88.2, 92.6, 96.9, 100.8, 104.5]
LAMP_RADIANT_FRACTION = 0.6  # of the lamps' electricity; an assumption, not fitted


def simulate_field(daily_demand_mm, daily_irrigation_mm):
    """Return the end-of-day depletion and the ledger. Irrigation runs in each day's first hour."""
    demand = np.repeat(np.array(daily_demand_mm, float) / 24, 24)[:, None]
    soil = Soil([(FIELD, Crop(leaf_area_index=3, lethal_ks=0))], demand, step_minutes=5)
    for day, irrigation_mm in enumerate(daily_irrigation_mm):
        soil.inflow_mm_min[0] = irrigation_mm / 60
        soil.advance_to(1440.0 * day + 60)
        soil.inflow_mm_min[0] = 0
        soil.advance_to(1440.0 * (day + 1))
    return CAPACITY_MM - soil.ledger.storage_mm[23::24, 0], soil.ledger


def compare_with_example_37():
    simulated, _ = simulate_field([6] * 10, [0] * 10)
    return {"last_day_mm": simulated[-1], "largest_gap_mm": np.abs(simulated - EXAMPLE_37_MM).max()}


def compare_with_pyfao56(days=120):
    """Simulate the same field, demand and irrigation in both. Covers stress and drainage."""
    import pyfao56 as fao

    dates = [(date(2025, 4, 1) + timedelta(day)).strftime("%Y-%j") for day in range(days)]
    demand = np.random.default_rng(0).uniform(2, 7, days)
    irrigation = [110 * (day % 30 == 25) + 50 * (day % 60 == 30) for day in range(days)]
    weather, schedule = fao.Weather(), fao.Irrigation()
    weather.wndht, weather.rfcrp = 2.0, "T"
    weather.wdata = pd.DataFrame(
        {"ETref": demand, "Rain": 0.0, "Wndsp": 2.0, "RHmin": 45.0}, index=dates
    ).reindex(columns=weather.cnames)
    for day, mm in zip(dates, irrigation, strict=True):
        if mm:
            schedule.addevent(int(day[:4]), int(day[5:]), mm, 1.0)
    # Kcb stays 1, and the surface layer is so thin that its evaporation is negligible.
    parameters = fao.Parameters(
        **{"Kcbini": 1.0, "Kcbmid": 1.000001, "Kcbend": 1.0, "Zrini": 0.8, "Zrmax": 0.8},
        **{"thetaFC": 0.32, "thetaWP": 0.12, "theta0": FIELD.start_pct / 100, "pbase": 0.4},
        **{"Ze": 1e-6, "REW": 0.0},
    )
    model = fao.Model(dates[0], dates[-1], parameters, weather, irr=schedule, cons_p=True)
    model.run()
    reference = model.odata[["Dr", "ETa", "DP", "Ks"]].astype(float)
    simulated, ledger = simulate_field(demand, irrigation)
    # pyfao56 drains within the day, so its depletion is never negative.
    error_mm = np.maximum(simulated, 0) - reference["Dr"].to_numpy()
    return {
        "stressed_days": (reference["Ks"] < 1).sum(),
        "depletion_rms_gap_mm": np.sqrt((error_mm**2).mean()),
        "our_uptake_mm": ledger.uptake_mm.sum(),
        "their_uptake_mm": reference["ETa"].sum(),
        "our_drainage_mm": ledger.drainage_mm.sum(),
        "their_drainage_mm": reference["DP"].sum(),
    }


def compare_with_wageningen(data_directory, plot_path):
    """Simulate the default tomato under the measured light, while that crop was mature."""
    days = pd.date_range("2020-02-01", "2020-04-30")
    loaded = load_scenario(
        "baseline",
        {
            "weather_file.path": str(data_directory / "weather_hourly.csv"),
            "start": days[0].date(),
            "days": len(days),
            "house.light_transmission": 0.5,
        },
    )
    daily = pd.read_csv(data_directory / "daily_uptake.csv", parse_dates=["date"]).groupby("date")
    medians = daily[["uptake_l_m2", "lamp_elec_mj_m2"]].median().reindex(days)
    sunlit_climate = compute_indoor_climate(loaded.weather, loaded.scenario.house)
    lamps_w_m2 = (
        LAMP_RADIANT_FRACTION * medians["lamp_elec_mj_m2"].to_numpy() / MJ_PER_WATT_HOUR / 24
    )
    lamp_lit_climate = IndoorClimate(
        sunlit_climate.radiation_w_m2[: len(days)] + lamps_w_m2[:, None],
        sunlit_climate.vpd_kpa[: len(days)],
    )
    simulated = compute_demand_mm(lamp_lit_climate, loaded.scenario.crops["tomato"]).sum(axis=1)
    measured = medians["uptake_l_m2"].to_numpy()

    figure = Figure(figsize=(8, 3), layout="constrained")
    series, scatter = figure.subplots(1, 2, width_ratios=(2.2, 1))
    series.plot(days, measured, color="#0072B2", label="measured (median of three compartments)")
    series.plot(days, simulated, color="#D55E00", linestyle="--", label="ghnorth")
    series.set(ylabel="uptake (mm/day)", ylim=0, xticks=days[days.day == 1])
    series.legend(frameon=False, loc="lower right")
    scatter.plot(measured, simulated, ".", color="#0072B2")
    scatter.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    scatter.set(xlabel="measured (mm/day)", ylabel="ghnorth (mm/day)", xlim=(0, 6), ylim=(0, 6))
    figure.savefig(plot_path, dpi=110)
    return {
        "measured_mm_day": measured.mean(),
        "our_mm_day": simulated.mean(),
        "bias_pct": 100 * (simulated.mean() / measured.mean() - 1),
        "rms_error_mm_day": np.sqrt(((simulated - measured) ** 2).mean()),
        "correlation": np.corrcoef(simulated, measured)[0, 1],
    }


if __name__ == "__main__":
    checks = {"FAO-56 Example 37": compare_with_example_37(), "pyfao56": compare_with_pyfao56()}
    if sys.argv[1:]:
        plot_path = sys.argv[2] if sys.argv[2:] else "wageningen.png"
        checks[f"Wageningen ({plot_path})"] = compare_with_wageningen(Path(sys.argv[1]), plot_path)
    else:
        print("Wageningen: not checked. Pass its data directory; see docs/physics.md.")
    for name, statistics in checks.items():
        print(name, *(f"  {key:22} {value:8.2f}" for key, value in statistics.items()), sep="\n")
