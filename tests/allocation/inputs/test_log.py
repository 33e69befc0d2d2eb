import random
from dataclasses import replace

import pandas as pd
import pytest

from sparsa_allocation import read_fleet, read_log
from sparsa_allocation.inputs.log import write_log

HEADER = "time,app,rate,latency,ready\n"
VALID_LOG = HEADER + "1772366400,shop,130.5,0.25,11\n1772366460,shop,140,,12\n"
EQUIVALENT_LOGS = {
    "byte-order mark and CRLF": "\ufeff" + VALID_LOG.replace("\n", "\r\n"),
    "title and empty rows": 'The "shop" log, over time\n\n' + VALID_LOG.replace("\n", "\n\n,,,,\n"),
    "semicolons and decimal commas": VALID_LOG.replace(",", ";").replace(".", ","),
    "tabs": VALID_LOG.replace(",", "\t"),
    "units": VALID_LOG.replace("0.25", "250ms").replace(",,", ",N/A,"),
    "dates": VALID_LOG.replace("1772366400", "2026-03-01T13:00:00+01:00").replace(
        "1772366460", "2026-03-01 12:01"
    ),
    "milliseconds": VALID_LOG.replace("0,shop", "0000,shop"),
    "units in the headings": "Time (s),app,rate [1/min],latency_ms,ready\n"
    "1772366400,shop,7830,250,11\n1772366460,shop,8400,,12\n",
    "a title that has a time": "Time,12:00\nBy,me\n" + VALID_LOG,
    "CR alone, and a separator at the end": VALID_LOG.replace("\n", ",\r"),
    "joined files": VALID_LOG + VALID_LOG,
    "order and case": "Ready, APP ,Time,Latency,Rate,note\n"
    "12,Shop,1772366460,,140,x\n11,shop,1772366400,0.25,130.5,\n",
}


@pytest.mark.parametrize("text", EQUIVALENT_LOGS.values(), ids=EQUIVALENT_LOGS)
def test_read_log_accepts_format_variants(text, fleet, tmp_path):
    (tmp_path / "log.csv").write_text(text, "utf-8", newline="")
    log = read_log(tmp_path / "log.csv", fleet)
    assert log[["time", "app", "rate", "ready"]].to_numpy().tolist() == [
        [1772366400, "shop", 130.5, 11],
        [1772366460, "shop", 140, 12],
    ]
    assert log["latency"][0] == 0.25
    assert pd.isna(log["latency"][1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        ("Title\n" + VALID_LOG.replace("0.25", "n/a ms"), 'line 3: latency is "n/a ms"'),
        (VALID_LOG.replace("130.5", '"1,305"'), 'line 2: rate is "1,305"'),
        (VALID_LOG.replace("140", "-140"), 'line 3: rate is "-140"'),
        (VALID_LOG.replace("1772366460", "01/03/2026"), "line 3: time .* ISO date"),
        (VALID_LOG.replace("latency", "latncy"), 'no column named latency. Is "latncy"'),
        (VALID_LOG.replace("shop", "shops"), "no row for shop. Did you mean shops"),
        (VALID_LOG.replace("460", "415"), "15 s apart"),
        (VALID_LOG[:-6], "line 3 has 3 of the header's 5 cells"),
        (VALID_LOG.replace("130.5", "130,5"), "line 2 has 6 of"),
        (VALID_LOG.replace("shop", '"shop', 1), "line 2: .* closing quote"),
        (VALID_LOG.replace("latency", "latency (ticks)"), r'Is "latency \(ticks\)"'),
        (HEADER + "".join(f"1.77237E+09,shop,{r},0.1,9\n" for r in range(9)), "exact times"),
        ("time,app" + ",x" * 5000, "5002 columns, and the limit"),
    ],
)
def test_read_log_rejects_invalid_file_and_names_location(text, message, fleet, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_log(tmp_path / "log.csv", fleet)


def test_read_log_skips_other_applications_with_warning(fleet, tmp_path):
    (tmp_path / "log.csv").write_text(VALID_LOG + "1772366400,mail,n/a ms,1,1\n")
    with pytest.warns(UserWarning, match="1 rows .* 'mail'"):
        assert len(read_log(tmp_path / "log.csv", fleet)) == 2


def test_read_log_warns_of_latency_in_milliseconds(tmp_path, fleet, log):
    log.assign(latency=1000 * log["latency"]).to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(UserWarning, match="milliseconds"):
        read_log(tmp_path / "log.csv", fleet)


def test_read_log_warns_of_target_in_milliseconds(fleet_directory, fleet):
    apps = fleet.apps | {"shop": replace(fleet.apps["shop"], latency_target=250)}
    with pytest.warns(UserWarning, match='write "250ms"'):
        read_log(fleet_directory / "log.csv", replace(fleet, apps=apps))


def test_read_log_keeps_last_conflicting_row_with_warning(fleet, tmp_path):
    (tmp_path / "log.csv").write_text(VALID_LOG + "1772366400,shop,99,0.25,11\n")
    with pytest.warns(UserWarning, match="first on line 2"):
        assert read_log(tmp_path / "log.csv", fleet)["rate"].tolist() == [99, 140]


def test_read_log_divides_request_counts_by_spacing_of_each_app(fleet, tmp_path):
    rows = [
        f"{t * step},{app},600\n" for app, step in [("shop", 60), ("search", 300)] for t in range(4)
    ]
    (tmp_path / "trace.csv").write_text("time,app,requests\n" + "".join(rows))
    rates = read_log(tmp_path / "trace.csv", fleet, trace=True).groupby("app")["rate"].mean()
    assert rates.to_dict() == {"shop": 10, "search": 2}


@pytest.mark.parametrize("name", ["007", "1e3", "NA", "null", "time", 'a,"b"; c', "Café ☕"])
def test_write_log_round_trips_application_name(name, fleet, log, tmp_path):
    write_log(log[log["app"] == "shop"].head(3).assign(app=name), tmp_path / "log.csv")
    renamed = replace(fleet, apps={name: fleet.apps["shop"]})
    assert read_log(tmp_path / "log.csv", renamed)["app"].tolist() == [name] * 3


def test_readers_reject_oversized_file(fleet, tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2**29)
    with pytest.raises(ValueError, match="limit of 256 MiB"):
        read_log(tmp_path / "huge", fleet)
    with pytest.raises(ValueError, match="limit of 16 MiB"):
        read_fleet(tmp_path / "huge")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_readers_report_corrupt_file_in_one_line(fleet, fleet_directory, tmp_path):
    rng, path = random.Random(0), tmp_path / "damaged"
    fragments = [*',;"\n\r\x00.-%[=e9 ', "", "time", "1e999", "ms"]
    readers = {VALID_LOG: lambda: read_log(path, fleet)}
    readers[(fleet_directory / "fleet.toml").read_text()] = lambda: read_fleet(path)
    messages = []
    for text, read in [*readers.items()] * 100:
        offset = rng.randrange(len(text))
        path.write_text(
            text[:offset] + rng.choice(fragments) + text[offset + rng.choice([0, 1, 4, 999]) :]
        )
        try:
            read()
        except ValueError as error:
            messages.append(str(error))
    assert all(message.startswith(str(path)) and "\n" not in message for message in messages)
