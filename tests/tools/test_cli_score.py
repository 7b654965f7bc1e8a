import csv
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import MODELS

import tensorlet as tl

SHOP = MODELS / "shop"
CSV = "id,item,amount\n007,pear,3\n008,żurek,0.5\n"
SCORED = [{"id": "007", "total": 6.0}, {"id": "008", "total": 2.0}]
TOTALS = "--keep", "id", "--outputs", "total"


@pytest.fixture(scope="module")
def matrix_model(tmp_path_factory):
    def weigh(x):
        return {"sum": x @ np.float32([1, 10, 100]), "twice": x * 2}

    folder = tmp_path_factory.mktemp("matrix")
    tl.save(tl.function(weigh, [tl.TensorSpec([None, 3])]), folder)
    return folder


@pytest.fixture
def score(tensorlet, tmp_path):
    def run(contents, *flags, name="in.csv", model=SHOP):
        if isinstance(contents, pa.Table):
            pq.write_table(contents, tmp_path / (name := "in.parquet"), row_group_size=1000)
        else:
            data = contents.encode() if isinstance(contents, str) else contents
            (tmp_path / name).write_bytes(data)
        return tensorlet("score", model, tmp_path / name, *flags)

    return run


def printed(outcome):
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def assert_error(outcome, *fragments):
    assert outcome.status == 2
    assert [fragment for fragment in fragments if fragment not in outcome.err] == [], outcome.err


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", ").replace("pear", '"pear"'),
        CSV.replace("\n", "\r"),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("id,item,amount", "ID, Item,AMOUNT ").replace(",3", ", 3 "),
        "\n" + CSV.replace("\n", "\n\n,,\n \n"),
        CSV.replace("\n", ",,\n"),
        "Orders\n\n" + CSV,
        '"Orders,\nMay",,\n,,\n' + CSV,
        "Orders, May\n" + CSV.replace(",", ";").rstrip(),
        'amount,note,item,id\n3,"a\n""b"",",pear,007\n5e-1,,żurek,008\n',
    ],
)
def test_csv_as_people_save_it(score, text):
    assert printed(score(text, *TOTALS)) == SCORED


def test_csv_options(score):
    text = CSV.replace(",", ";").replace("0.5", "0,5")
    assert_error(score(text), "line 3: column 'amount'", "--decimal_comma")
    assert printed(score(text, "--decimal_comma", *TOTALS)) == SCORED
    assert_error(score(text.replace(";3", ";1.000"), "--decimal_comma"), "line 2", "1.000")
    for encoding in ("cp1250", "utf-16"):
        assert_error(score(CSV.encode(encoding)), "not UTF-8", "--encoding")
        assert printed(score(CSV.encode(encoding), "--encoding", encoding, *TOTALS)) == SCORED
    assert printed(score(gzip.compress(CSV.encode()), *TOTALS, name="in.csv.gz")) == SCORED


@pytest.mark.parametrize(
    ("row", "fragment"),
    [
        (b"9,pear,three", "column 'amount': expected float32, got 'three'"),
        (b"9,pear,", "column 'amount': it is empty"),
        (b"9,pear", "it has 2 cells"),
        (b"9,pear,1,1", "it has 4 cells"),
        (b"9,p\xe9ar,1", "it is not UTF-8"),
        (b'9,"pear,1', "a quote is not closed"),
        (b"9,fig,1", "Gather"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(score, tmp_path, row, fragment):
    (tmp_path / "out.csv").write_text("as it was")
    good = CSV.encode() + b'\n"a\nb",pear,1\n' + b"1,pear,1\n" * 2000
    outcome = score(good + row + b"\n1,pear,1\n", "-o", tmp_path / "out.csv")
    assert_error(outcome, "line 2007: ", fragment)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.csv", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "as it was"


def test_an_open_quote_does_not_swallow_rows(score):
    assert_error(score('item,amount,id\npear,1,"a\npear,2,b\n'), "line 2: a quote")


@pytest.mark.parametrize(
    ("text", "flags", "fragment"),
    [
        ("", (), "it is empty"),
        ("id,item\n1,pear\n", (), "input 'amount' is missing"),
        ("item,amount,amount\npear,1,2\n", (), "could be any of"),
        (CSV, ("--keep", "key"), "there is no column 'key'"),
        (CSV, ("--outputs", "sum"), "there is no output 'sum'"),
        (CSV.replace("id", "total"), ("--keep", "total"), "both a kept column and an output"),
        (CSV, ("-o", "out.xlsx"), "must end in"),
    ],
)
def test_columns_that_do_not_fit(score, text, flags, fragment):
    assert_error(score(text, *flags), fragment)


def test_the_input_is_not_replaced(score, tmp_path):
    assert_error(score(CSV, "-o", tmp_path / "in.csv"), "would replace the input")


def test_columns_fill_a_matrix(score, matrix_model):
    def sums(text, *flags, **options):
        outcome = score(text, "--outputs", "sum", *flags, model=matrix_model, **options)
        return [row["sum"] for row in printed(outcome)] if outcome.status == 0 else outcome.err

    assert sums("a,b,c\n1,2,3\n") == sums(",0,1,2\n7,1,2,3\n") == [321]
    assert sums("x_2,id,x_1,x_0\n3,9,2,1\n") == [321]
    text = "id,a,b,c\n9,1,2,3\n"
    assert sums(text, "--keep", "id") == [321]
    assert sums(text, "--columns", "c,b,a") == [123]
    assert "takes 3 values a row, not the 4" in sums(text)
    assert "line 1 has numbers" in sums("1,2,3\n4,5,6\n")
    lines = '{"a": 1, "b": 2, "c": 3}\n{"c": 3, "b": 2, "a": 1}\n'
    assert sums(lines, name="in.jsonl") == [321, 321]
    assert sums("[1, 2, 3]", name="in.jsonl") == sums(pa.table({"v": [[1, 2, 3]]})) == [321]


def test_a_single_column(score, tmp_path):
    upper = tl.function(
        lambda text: tl.raw_ops.StringUpper(input=text), [tl.TensorSpec([None], str)]
    )
    tl.save(upper, tmp_path / "upper")
    for header in ("text", "review", "Reviews\n\nText"):
        outcome = score(f'{header}\n"a, b"\nc; d\n', model=tmp_path / "upper")
        assert printed(outcome) == [{"output_0": "A, B"}, {"output_0": "C; D"}]


def test_missing_values(score):
    table = pa.table({"item": ["pear", "pear"], "amount": [1, None]})
    assert_error(score(table), "row 2: column 'amount': it is empty")
    null = '{"item": "pear", "amount": null}'
    assert_error(score(null, name="in.jsonl"), "line 1: column 'amount': it is empty; --allow")
    for given in (table, "item,amount\npear,1\npear,\n"):
        totals = [row["total"] for row in printed(score(given, "--allow_missing"))]
        np.testing.assert_equal(totals, [2, np.nan])


def test_parquet_keeps_types_and_order(score, tmp_path):
    count = 70_000
    kept = {"id": pa.array(range(count), pa.uint32()), "day": pa.array([1] * count, pa.date32())}
    table = pa.table(kept | {"item": ["pear", "apple"] * (count // 2), "amount": np.arange(count)})
    assert score(table, "--keep", "id,day", "-o", tmp_path / "out.parquet").status == 0
    totals = np.float32(np.arange(count) * np.resize([2, 0.5], count))
    assert pq.read_table(tmp_path / "out.parquet") == pa.table(
        kept | {"name": table["item"], "total": totals}
    )


def test_rows_of_several_values(score, matrix_model, tmp_path):
    for name in ("out.csv", "out.parquet"):
        assert score("a,b,c\n1,2,0.1\n", "-o", tmp_path / name, model=matrix_model).status == 0
    assert (tmp_path / "out.csv").read_text() == '"sum","twice_0","twice_1","twice_2"\n31,2,4,0.2\n'
    assert pq.read_table(tmp_path / "out.parquet")["twice"].type == pa.list_(pa.float32())


def test_no_rows_give_the_columns_alone(score, tmp_path):
    for given in ("id,item,amount", pa.table({"id": ["a"], "item": ["a"], "amount": [1]})[:0]):
        assert score(given, *TOTALS, "-o", tmp_path / "out.csv").status == 0
        assert (tmp_path / "out.csv").read_text() == '"id","total"\n'


def test_text_stays_text_in_a_spreadsheet(score, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-2+3", " +A1", "-5.5", "007", 'a,"b"']
    lines = "".join(json.dumps({"=id": each, "item": "pear", "amount": -1}) + "\n" for each in ids)
    assert score(lines, "--keep", "=id", "-o", tmp_path / "out.csv", name="in.jsonl").status == 0
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'=id", "name", "total"]
    assert rows == [["'" * (index < 4) + each, "pear", "-2"] for index, each in enumerate(ids)]


def test_columns_become_examples(score):
    flags = "--signature_def", "regress"
    outcome = score("X,count,other\n2,3,a\n4,,b\n", *flags, model=MODELS / "estimator")
    assert printed(outcome) == [{"outputs": 9}, {"outputs": 4}]


def test_tfrecords(score, tmp_path):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(tmp_path / "written")) as file:
        for id, item, amount in (("007", "pear", 3.0), ("008", "żurek", 0.5)):
            file.write(
                tl.testing.make_example({"id": id, "item": item, "amount": amount, "x": amount})
            )
    records, name = (tmp_path / "written").read_bytes(), "in.tfrecord"
    assert printed(score(records, *TOTALS, name=name)) == SCORED
    flags = "--signature_def", "regress", "--keep", "id"
    outcome = score(gzip.compress(records), *flags, name=f"{name}.gz", model=MODELS / "estimator")
    assert printed(outcome) == [{"id": "007", "outputs": 3.5}, {"id": "008", "outputs": 2.25}]
    assert_error(score(records[:-1], name=name), "record 2 is damaged")


def test_tables_in_memory(matrix_model):
    pd = pytest.importorskip("pandas")
    columns = {
        "id": [object(), 2],
        "item": pd.Categorical(["pear", "apple"]),
        "amount": [3, np.nan],
    }
    frame = pd.DataFrame(columns, index=[5, 5])
    scored = tl.score(tl.load(SHOP), frame, keep="id")
    expected = frame[["id"]].assign(name=["pear", "apple"], total=np.float32([6, np.nan]))
    pd.testing.assert_frame_equal(scored, expected)
    pd.testing.assert_frame_equal(tl.score(tl.load(SHOP), frame[:0], keep="id"), expected[:0])

    signature = tl.load(matrix_model).signatures["serving_default"]
    table = pa.concat_tables([pa.table({"a": [1], "b": [2.0], "c": [True]})] * 2)
    assert tl.score(signature, table).to_pylist() == [{"sum": 121, "twice": [2, 4, 2]}] * 2
    assert tl.score(signature, table.to_pandas())["twice"][1].tolist() == [2, 4, 2]
    with pytest.raises(ValueError, match="row 2: column 'x': expected float32, got 'a'"):
        tl.score(signature, {"x": [["1", "2", "3"], ["1", "a", "3"]]})
