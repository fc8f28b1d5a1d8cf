import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pointnudge.data import load_data
from pointnudge.data.formats import read_shape


def rows(cloud, form="{},{},{}"):
    return "".join(form.format(*point, i=index) + "\n" for index, point in enumerate(cloud.tolist()))


FORMS = {
    "header": lambda c: "x,y,z\n" + rows(c),
    "byte-order mark": lambda c: "\ufeff" + rows(c),
    "crlf": lambda c: rows(c).replace("\n", "\r\n"),
    "cr": lambda c: rows(c).replace("\n", "\r"),
    "no last newline": lambda c: rows(c).strip(),
    "blank rows": lambda c: "\n" + rows(c, "{},{},{}\n\n,,"),
    "comments": lambda c: "# 1 2 3\n" + rows(c, "{},{},{}  # fine\n// 4,5,6"),
    "title": lambda c: "Scan of room 12, 3 May 2024,,\n\nX (m),Y (m),Z (m)\n" + rows(c),
    "title alone": lambda c: "2024 survey of x and y\n" + rows(c, "{} {} {}"),
    "legacy encoding": lambda c: ("Gebäude\nx,y,z\n" + rows(c)).encode("cp1252"),
    "utf-16": lambda c: ("x\ty\tz\n" + rows(c, "{}\t{}\t{}")).encode("utf-16"),
    "sentence": lambda c: "My first scan\n" + rows(c, "{} {} {}"),
    "ros": lambda c: "%time,field.x,field.y,field.z\n" + rows(c, "{i},{},{},{}"),
    "lidar viewer": lambda c: "laser,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2\n" + rows(c, "{i},{},{},{}"),
    "suffixes and speeds": lambda c: "vx,vy,vz,x_velodyne,y_velodyne,z_velodyne\n" + rows(c, "0,0,0,{},{},{}"),
    "survey": lambda c: "Pt,Northing_m,Easting_m,Ortho Height\n" + rows(c, "{i},{1},{0},{2}"),
    "units row": lambda c: "x,y,z\nm,m,m\n" + rows(c),
    "totals": lambda c: "id,x,y,z\n" + rows(c, "{i},{},{},{}") + "Total,1,2,3\n",
    "sums": lambda c: "x,y,z\n" + rows(c) + rows(c.sum(0)[None]),
    "aligned": lambda c: "  x [m]  y [m]  z [m]\n" + rows(c, "{:14} {:14} {:14} "),
    "tabs": lambda c: "Pos X\tPos Y\tPos Z\tnote\n" + rows(c, "{}\t{}\t{}\ta, b"),
    "comma and space": lambda c: rows(c, "{}, {}, {}"),
    "comma and tab": lambda c: rows(c, "{},\t{},\t{}"),
    "bars": lambda c: rows(c, "{}|{}|{}"),
    "trailing separator": lambda c: "x,y,z\n" + rows(c, "{},{},{},"),
    "quotes": lambda c: '"x","y","z"\n' + rows(c, '"{}","{}","{}"'),
    "exponents": lambda c: rows(c, "{:+.12E} {:+.12E} {:+.12E}"),
    "minus sign": lambda c: rows(c).replace("-", "−"),
    "decimal commas, semicolons": lambda c: "sep=;\nx;y;z\n" + rows(c, "{};{};{}").replace(".", ","),
    "decimal commas, spaces": lambda c: rows(c, "{} {} {}").replace(".", ","),
    "decimal commas, tabs": lambda c: rows(c, "{}\t{}\t{}").replace(".", ","),
    "decimal commas, quotes": lambda c: rows(c, '"{}","{}","{}"').replace(".", ","),
    "other columns": lambda c: "id,Z,kind,Y,X\n" + rows(c, '{i},{2},"a, b",{1},{0}'),
    "header in a comment": lambda c: "# id z y x\n" + rows(c, "{i} {2} {1} {0}"),
    "cloudcompare": lambda c: "//X,Y,Z\n40\n" + rows(c),
    "point names": lambda c: rows(c, "P{i} {} {} {}"),
    "pandas": lambda c: "0,1,2\n" + rows(c),
    "pandas with index": lambda c: ",0,1,2\n" + rows(c, "{i},{},{},{}"),
    "missing rows": lambda c: "nan,nan,nan\n" + rows(c) + "NA,NA,NA\n-nan(ind),1,2\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file_matches_the_clean_one(form, cloud, saved):
    clean = load_data(saved("a.xyz", rows(cloud, "{} {} {}")), points=25)
    data = load_data(saved("B.CSV", FORMS[form](cloud)), points=25)
    assert torch.equal(data.points, clean.points)
    assert np.array_equal(data.frames, clean.frames)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,y,z\n", "line 1: expected rows"),
        ("1 2 3\n\n4 five 6\n", "line 3: 'five' is not a number"),
        ("1.5,oops,3\n4,5,6\n7,8,9\n", "line 1: 'oops' is not a number"),
        ("oops 2.5 3 1\n4 5 6 1\n7 8 9 1\n", "line 1: 'oops' is not a number"),
        ("1,2,3\n#REF!,5,6\n", "line 2: '#REF!' is not a number"),
        ("1,234;567;89\n", "decimals or thousands"),
        ("1.5,2,3\n4,5\n", "line 2: expected 3 fields, found 2"),
        ("1.5,2,3\n4,5,5,6\n", "line 2: expected 3 fields, found 4"),
        ("1.5 2\n3 4\n", "line 1: expected three numbers"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: has 6 fields, but line 1 names 3"),
        ("1,05,2,5,3,5\n", "both separators and decimal marks"),
        ("1,5, 2,5, 3,5\n", "both separators and decimal marks"),
        ("1,5;2,5;3,5\n1.234;2,5;3\n", "line 2: '1.234' is not a number"),
        ('x,y,z,note\n1,2,3,"a\n4,5,6,b\n', "line 2: a quote is not closed"),
        ("lat,lon,alt\n1,2,3\n", "line 1: expected one column each named x, y and z"),
        ("x,y,z,x\n1,2,3,4\n", "line 1: expected one column each"),
        ("".join(f"{i},0.5,{i % 2},7\n" for i in range(9)), "looks like row numbers"),
        (("0.5 " * 100 + "\n") * 3, "one point per line"),
        ("1 2 3\n1 2 3\n", "in one place"),
        ("nan nan nan\n", "no point with finite coordinates"),
        ("range,azimuth,pitch\n1.5,2,3\n", "line 1: expected one column each named x, y and z"),
        ("t a b c\n0.5 1.5 2 3\n", "set --columns"),
        ("vx,vy,vz\n1.5,2,3\n", "set --columns"),
        ("ax1,ay1,az1,bx,by,bz\n1.5,2,3,4,5,6\n", "set --columns"),
        ("".join(f"{i / 20},0.5,{i % 2}.5,7.5\n" for i in range(9)), "looks like row numbers"),
    ],
)
def test_a_broken_or_ambiguous_file_is_refused(text, cause, saved, refused):
    assert cause in refused(saved("a.csv", text))


def test_pts_counts_are_checked(cloud, saved, refused):
    text = "10\n" + rows(cloud[:10], "{} {} {}") + "30\n" + rows(cloud[10:], "{} {} {}")
    assert np.array_equal(read_shape(saved("a.pts", text)).points, cloud)
    assert "declares 41 points but holds 40" in refused(saved("a.pts", text.replace("30\n", "31\n", 1)))


def test_what_was_skipped_is_told(cloud, saved):
    notes = " ".join(load_data(saved("a.csv", "My scan\n" + rows(cloud) + "nan,0,0\n")).notes)
    assert "line 1 for a title" in notes
    assert "dropped 1 of 41 rows" in notes
    assert "z as the up axis" in notes


def test_modelnet_rows_are_y_up(cloud, saved):
    data = load_data(saved("a.txt", rows(cloud / 10, "{},{},{},0,1,0")))
    assert data.points[0, :, 3:].unique(dim=0).tolist() == [[0, 1, 0]]


@given(
    arrays(float, st.tuples(st.integers(1, 3), st.integers(3, 7)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([(",", "."), (";", "."), (";", ","), (" ", "."), (" ", ","), ("\t", "."), ("\t", ",")]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["", "\ufeff", "# note\n", "A title\n"]),
)
def test_any_table_reads_back_exactly(saved, values, marks, newline, start):
    separator, mark = marks
    text = newline.join(separator.join(f"{x:.17e}".replace(".", mark) for x in row) for row in values)
    assert np.array_equal(read_shape(saved("a.txt", start + text)).points, values)


@given(st.integers(0, 39), st.integers(0, 2), st.sampled_from(["?", "1..2", "1_0", "1 2", "1,2"]))
def test_the_damaged_line_is_the_one_named(saved, refused, row, column, damage):
    table = [["0.5", "1.5", f"{index}.5"] for index in range(40)]
    table[row][column] = damage
    assert f"line {row + 2}:" in refused(saved("a.csv", "x,y,z\n" + "\n".join(map(",".join, table))))
