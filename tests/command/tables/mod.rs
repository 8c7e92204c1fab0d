//! Tables as other programs save them, `--once`, and the formats of an answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::command::{Outcome, Running, command, skipped};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn run_in(folder: &Path, words: &str) -> Outcome {
    Running::start(command(words, &[]).current_dir(folder)).finish()
}

/// Runs a command beside these files.
fn run(files: &[(&str, &str)], words: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    run_in(folder.path(), words)
}

/// An answer of two columns, as `1=0 2=3`.
fn pairs(outcome: &Outcome) -> String {
    outcome.out.trim_end().replace('\t', "=").replace('\n', " ")
}

#[test]
fn each_table_is_read_or_asks_for_its_columns_or_is_named() {
    let folder = in_repository("tests/fixtures/tables");
    for row in fs::read_to_string(folder.join("EXPECTED.tsv")).unwrap().lines().skip(1) {
        let [file, kernel, expected, columns, answer, _] = Vec::from_iter(row.split('\t'))[..]
        else {
            panic!("{row}")
        };
        for pes in [1, 3] {
            let words = format!("{kernel} -f {file} --once --check --pes {pes}");
            let outcome = run_in(&folder, &words);
            match expected.split_once(' ') {
                Some((_, word)) => outcome.assert_failure(1, &[file, word]),
                None if expected == "read" => assert_eq!(pairs(&outcome), answer, "{outcome:?}"),
                None => {
                    assert!(outcome.err.contains("--columns"), "{outcome:?}");
                    let told = run_in(&folder, &format!("{words} --columns {columns}"));
                    assert!(pairs(&told) == answer && !told.err.contains("warning"), "{told:?}");
                }
            }
        }
    }
}

#[test]
fn columns_and_direction_follow_one_order_of_precedence() {
    const PATH: &str = "1=0 2=4 3=9";
    let cases = [
        ("1 2 4\n2 3 5\n", "", PATH, None),
        ("weight (km),dst:ID,src VARCHAR\n4,2,1\n5,3,2\n", "", PATH, None),
        ("start,end,source,target,weight\n7,8,1,2,4\n7,8,2,3,5\n", "", PATH, None),
        ("% Columns: weight, to, from\n4\t2\t1\n5\t3\t2\n", "", PATH, None),
        ("# Distance between towns\n1 2 4\n2 3 5\n", "", PATH, None),
        ("% asym posweighted\n1 2 4 1999\n2 3 5 2000\n", "", PATH, None),
        ("1 2 {'a': 'b, c', 'weight': np.float64(4.0)}\n2 3 {'weight': 5}\n", "", PATH, None),
        ("1 2 {'km': 4}\n2 3 {'km': 5}\n", " --columns 1,2,km", PATH, None),
        ("from,to,note,cost\n1,2,\"x\n3,1,y,0\n\",4\n2,3,,5\n", "", PATH, None),
        (",0,1,2\n0,1,2,4\n1,2,3,5\n", " --columns 0,1,2", PATH, None),
        ("# source -> target\n1 2 4\n2 3 5\n", "", PATH, None),
        ("# source to target\n1 2 4\n2 3 5\n", "", PATH, None),
        ("# Edge list with weight\n1 2 4 9\n2 3 5 9\n", "", PATH, Some("--columns")),
        ("# time a b\n1 2 4\n2 3 5\n", "", PATH, Some("--columns")),
        ("colour,from,to,cost\n#f00,1,2,4\n#0f0,2,3,5\n", "", PATH, None),
        ("id,from,to,cost\n7,1,2,4\n#8,1,3,1\n9,2,3,5\n", "", PATH, None),
        ("from,to,cost\n----,--,----\n1,2,4\n2,3,5\n", "", PATH, None),
        ("x,from,to,cost\n\"\n\",1,2,4\n\"a;b;c;\"\"d\"\"\ne\",2,3,5\n", "", PATH, None),
        ("a b\n1 1 2\n2 1 2\n3 2 3\n", "", "1=0 2=1 3=2", Some("--columns")),
        ("km,from,to\n4,1,2\n5,2,3\n", "", "1=0 2=1 3=2", Some("--columns")),
        ("a,b,start,end,cost\n7,8,1,2,4\n7,8,2,3,5\n", "", PATH, Some("--columns")),
        ("id,a,b\n1,2,4\n2,3,5\n", " --header-rows 1", PATH, Some("--columns")),
        ("# undirected: no\n2 1 4\n3 2 5\n", "", "1=0 2=inf 3=inf", None),
        ("# Undirected\n2 1 4\n3 2 5\n", "", PATH, None),
        ("# Undirected\n2 1 4\n3 2 5\n", " --directed", "1=0 2=inf 3=inf", None),
        ("# not undirected\n2 1 4\n3 2 5\n", "", "1=0 2=inf 3=inf", None),
        (
            "Source,Target,Type,Weight\n2,1,Undirected,4\n3,2,Directed,5\n",
            "",
            "1=0 2=4 3=inf",
            None,
        ),
        ("# Directed, from an undirected graph\n1 2 4\n2 3 5\n", "", PATH, Some("--undirected")),
        ("1 2 4 1999\n2 3 5 2000\n", "", PATH, Some("--columns")),
        ("a,b,km\n1,2,4\na,b,km\n2,3,5\n", "", PATH, Some("--columns")),
        ("from,to,cost,length\n1,2,4,0\n2,3,5,0\n", "", PATH, Some("--columns")),
        ("target,source,weight\n1,2,4\n2,3,5\n", " --header-rows 1", PATH, Some("--columns")),
    ];
    for (text, flags, answer, warning) in cases {
        let outcome = run(&[("g", text)], &format!("sssp -f g --source 1 --once --pes 3{flags}"));
        assert_eq!(pairs(&outcome), answer, "{text:?}: {outcome:?}");
        let warned = outcome.err.lines().find(|line| line.starts_with("warning"));
        assert_eq!(
            warned.map(|it| it.contains(warning.unwrap_or("\n"))),
            warning.map(|_| true),
            "{text:?}: {outcome:?}"
        );
    }
}

#[test]
fn what_is_no_edge_list_is_named() {
    for (text, word) in [
        ("digraph G {\n a -> b;\n b -> c;\n}\n", "DOT"),
        ("strict graph \"my graph\"\n{\n a -- b\n}\n", "DOT"),
        ("Creator \"x\"\ngraph\n[\n node [ id 1 ]\n]\n", "GML"),
        ("*Vertices 2\n1 a\n2 b\n*Arcs\n1 2\n", "Pajek"),
        ("[[1, 2],\n [2, 3]]\n", "JSON"),
        ("{\"source\":{\"0\":1},\"target\":{\"0\":2}}", "JSON"),
        ("{\n \"links\": []\n}\n", "JSON"),
        (",a,b,c\na,0,2,0\nb,0,0,3\nc,1,0,0\n", "matrix"),
        ("0.0,0.5,0.1\n0.5,0.0,0.2\n0.1,0.2,0.0\n", "matrix"),
        ("PK\x03\x04\x14", "archive"),
        ("a,b\nb,c\nb,a\n", "\"x\""),
    ] {
        let flags = if word == "\"x\"" { " --columns x,b" } else { "" };
        run(&[("g", text)], &format!("components -f g --once --pes 2{flags}"))
            .assert_failure(1, &[word]);
    }
    // A text that only starts as bzip2 or Parquet does.
    for text in ["BZ,MX\nMX,BZ\n", "PAR1,BZ\nBZ,PAR1\n", "[a],b\nb,[a]\n"] {
        assert_eq!(run(&[("g", text)], "components -f g --once --pes 2").out.lines().count(), 2);
    }
}

#[test]
fn each_further_file_adds_its_edges_by_its_own_headings() {
    let cases = [
        ["1 2\n2 3\n", "3,4\n"],
        ["source,target\n", "target,source\n2,1\n3,2\n4,3\n"],
        ["id,src,dst\n9,1,2\n9,2,3\n", "9,3,4\n"],
        ["a,b\n1,2\n2,3\n", "b,a\n4,3\n"],
        ["{\"dst\":2,\"src\":1}\n{\"dst\":3.0,\"src\":2}\n", "# u v\n3 4\n"],
        ["Export\nsource,target\n1,2\n2,3\n", "Export\ndst,src\n4,3\n"],
        ["# Undirected\n1 2\n2 3\n", "# part 2\n4 3\n"],
        ["", "1 2\n2 3\n3 4\n"],
    ];
    for ([one, other], pes) in cases.into_iter().flat_map(|it| [(it, 1), (it, 3)]) {
        let outcome = run(
            &[("a", one), ("b", other)],
            &format!("bfs -f a -f b --source 1 --once --pes {pes}"),
        );
        assert_eq!(pairs(&outcome), "1=0 2=1 3=2 4=3", "{one:?}: {outcome:?}");
    }
    let names = [("a", "user,friend\nAl,Bo\n"), ("b", "user,friend\nBo,Cy\n")];
    assert_eq!(pairs(&run(&names, "bfs -f . --source Al --once --pes 2")), "Al=0 Bo=1 Cy=2");
    let unlike = [
        ("a", "1 2 3\n"),
        ("b", "2 3\n"),
        ("c", "%%MatrixMarket matrix coordinate pattern\n3 3 0\n"),
    ];
    run(&unlike, "sssp -f a -f b --once --pes 2").assert_failure(1, &["b: ", "no weights"]);
    run(&unlike, "bfs -f b -f c --once --pes 2").assert_failure(1, &["c:", "one file at a time"]);
}

#[test]
fn once_gives_each_kernels_answer_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("g"), "from,to\n1,1\n1,2\n2,2\n1,3\n2,3\n3,3\n").unwrap();
    let kernels = "histogram index-gather toposort transpose permute triangles sssp bfs components pagerank cdlp lcc kcore";
    for kernel in kernels.split(' ') {
        let run = |flags: &str| run_in(folder.path(), &format!("{kernel} -f g --pes 2 {flags}"));
        let full = run("--repeat 1 --mode conveyor --json --output answer").rows().remove(0);
        assert_eq!(run("--once").out, fs::read_to_string(folder.path().join("answer")).unwrap());
        let [record] = &run("--once --json").rows()[..] else { panic!("{kernel}") };
        assert_eq!((&record["verified"], &record["result"]), (&json!(null), &full["result"]));
        let input = json!({"format": "edges", "columns": ["from", "to"], "files": 1, "rows": 6,
            "directed": !matches!(kernel, "triangles" | "kcore")});
        assert_eq!([&record["input"], &full["input"]], [&input; 2], "{kernel}");
    }
    assert_eq!(run_in(folder.path(), "bfs -f g --once --check --json").rows()[0]["verified"], true);
    assert!(
        run_in(folder.path(), "bfs -f g --repeat 1").out.contains("read 6 rows of 1 file as edges")
    );
    run_in(folder.path(), "bfs -f . --once --output g").assert_failure(1, &["it is the input"]);
    run_in(folder.path(), "bfs -f . --once --output new").assert_failure(1, &["in its folder"]);
    let misnamed = run_in(folder.path(), "bfs -f g --json --output a.parquet");
    misnamed.assert_failure(0, &["warning", "--output-format parquet"]);
}

#[test]
fn parquet_at_which_its_decoder_panics_is_a_plain_error() {
    let outcome =
        run_in(&in_repository("tests/fixtures"), "sssp -f damaged.parquet --once --pes 2");
    outcome.assert_failure(1, &["damaged.parquet: ", "damaged or cut short"]);
}

#[test]
fn a_sweep_reads_all_its_files() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a"), "7 8 x\n").unwrap();
    let parts = in_repository("tests/fixtures/tables/part-files");
    let words = "sweep --kernel bfs --fabric shm --pes 2 --repeat 1 --out o -f a -f {}";
    let outcome = Running::start(command(words, &[&parts]).current_dir(&folder)).finish();
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    assert!(outcome.err.contains("warning: a: "), "{outcome:?}");
    let input = &crate::command::stored_rows(&folder.path().join("o"))[0]["input"];
    assert_eq!([&input["files"], &input["rows"]], [3, 10]);
}

#[test]
fn repeats_take_no_memory_and_endless_edges_are_refused() {
    let run = |script: &str| {
        let script =
            format!("{script} 2>/dev/null | \"$0\" bfs -f - --once --pes 2 --memory-limit 64M");
        Running::start(Command::new("sh").args(["-c", &script, crate::command::WINDROW])).finish()
    };
    assert_eq!(pairs(&run("yes '1 2' | head -n 10000000")), "1=0 2=1");
    for script in ["seq -f '%.0f 1' 1 1e12", "seq -f 'a b%.0f' 1 1e12"] {
        run(script).assert_failure(1, &["/dev/stdin:", "edges so far", "share"]);
    }
}

#[test]
fn pyarrow_and_pandas_write_what_we_read_and_read_what_we_write() {
    let python =
        |words: &[&std::ffi::OsStr]| Running::start(Command::new("python3").args(words)).finish();
    let has_modules = crate::command::has_program("python3")
        && python(&["-c".as_ref(), "import pyarrow, pandas".as_ref()]).status == Some(0);
    if !has_modules && !skipped("pyarrow or pandas") {
        return;
    }
    let (folder, script) =
        (tempfile::tempdir().unwrap(), in_repository("tests/command/tables/arrow.py"));
    let arrow = |verb: &str| {
        let outcome = python(&[script.as_ref(), verb.as_ref(), folder.path().as_ref()]);
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
    };
    arrow("write");
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Row {
        note: String,
        day: String,
        source: String,
        weight: f64,
        age: Option<u16>,
    }
    for entry in fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let outcome = run_in(folder.path(), &format!("sssp -f {name} --source v0 --once --pes 3"));
        assert!(
            outcome.out.contains("\nv3000\t750\n") && outcome.out.lines().count() == 3001,
            "{name}: {}",
            outcome.err
        );
        let path = folder.path().join(&name);
        let parts = crate::common::job(3, move |pe| {
            windrow::io::rows(pe.world(), &[&path])?.collect::<windrow::Result<Vec<Row>>>()
        });
        let right = (0..3000).map(|row| Row {
            note: if row % 3 == 0 { format!("line\n\"{row}\",") } else { String::new() },
            day: "2021-03-01".into(),
            source: format!("v{row}"),
            weight: 0.25,
            age: (row % 2 == 0).then_some(row),
        });
        assert!(!name.ends_with("zstd.parquet") || parts.iter().all(|part| !part.is_empty()));
        assert!(parts.into_iter().flatten().eq(right), "{name}");
    }
    fs::write(folder.path().join("g"), "from,to,weight\n7,=x,0.5\n=x,\"a,b\",2\nfar,7,1\n")
        .unwrap();
    for flags in [
        "file.csv --output-format csv",
        "file.parquet --output-format parquet",
        "parts.parquet --output-format parquet --output-parts",
    ] {
        let words = format!("sssp -f g --source 7 --parents --once --pes 5 --output {flags}");
        assert_eq!(run_in(folder.path(), &words).status, Some(0));
    }
    arrow("read");
}

#[test]
fn dedup_clusters_the_records_of_a_folder() {
    let dedup = Path::new(crate::command::WINDROW).with_file_name("examples/dedup");
    if !dedup.exists() && !skipped("the example dedup, which `cargo test` builds,") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    fs::create_dir(&input).unwrap();
    fs::write(input.join("0.csv"), "id,email,phone\n1,A@x,\n2,,5\n3,,\n").unwrap();
    fs::write(
        input.join("1.jsonl"),
        "{\"id\":4,\"email\":\"a@X\",\"phone\":\"5\"}\n{\"id\":5,\"email\":\"5\"}\n",
    )
    .unwrap();
    let outcome = crate::command::windrow("run -n 3 {} {} {}", &[&dedup, &input, &output]);
    assert_eq!(outcome.out, "5 records in 3 clusters\n", "{outcome:?}");
    assert_eq!(fs::read_to_string(output).unwrap(), "id,cluster\n1,1\n2,1\n3,3\n4,1\n5,5\n");
}
