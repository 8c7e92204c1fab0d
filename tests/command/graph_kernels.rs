//! The kernels on graphs, through the command line.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::command::{has_libfabric, shared_data, windrow};

const KERNELS: [&str; 15] = [
    "transpose",
    "permute",
    "randperm",
    "triangles",
    "sssp",
    "bfs",
    "components",
    "pagerank",
    "cdlp",
    "lcc",
    "kcore",
    "sssp --parents",
    "bfs --parents --undirected",
    "cdlp --undirected",
    "pagerank --source 3 --source 5 --tolerance 1e-4",
];

/// Runs all modes, checks that they verify and agree, and returns their result.
fn result(words: &str, paths: &[&Path]) -> Value {
    let rows = windrow(&format!("{words} --json --repeat 1"), paths).rows();
    assert!(rows.iter().all(|row| row["verified"] == true && row["result"] == rows[0]["result"]));
    rows[0]["result"].clone()
}

fn output(words: &str, file: &Path) -> String {
    let folder = tempfile::tempdir().unwrap();
    result(&format!("{words} -f {{}} --output {{}}"), &[file, &folder.path().join("out")]);
    fs::read_to_string(folder.path().join("out")).unwrap()
}

fn shapes() -> impl Iterator<Item = String> {
    let fabrics = ["shm", "ofi"].into_iter().take(1 + usize::from(has_libfabric()));
    fabrics.flat_map(|fabric| [1, 3, 8].map(|pes| format!("--pes {pes} --fabric {fabric}")))
}

fn assert_close<'a>(found: impl Iterator<Item = &'a str>, expected: &str, skipped: usize) {
    // LDBC gives a vertex that is not reached the greatest depth.
    let parse = |word: &str| word.replace(&i64::MAX.to_string(), "inf").parse::<f64>().unwrap();
    let found = Vec::from_iter(found.map(parse));
    let expected = Vec::from_iter(expected.split_whitespace().skip(skipped).map(parse));
    let is_close = |(a, b): (&f64, &f64)| a == b || (a / b - 1.0).abs() < 1e-9;
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
        "{found:?}"
    );
}

#[test]
fn real_graphs_give_the_expected_figures() {
    let Some(data) = shared_data() else { return };
    let expected = fs::read_to_string(data.join("EXPECTED.tsv")).unwrap();
    assert!(expected.lines().count() > 10);
    for shape in shapes() {
        for fields in expected.lines().skip(1).map(|line| Vec::from_iter(line.split('\t'))) {
            let (file, figure) =
                (data.join(fields[0]), |at: usize| fields[at].parse::<u64>().unwrap());
            if fields[1] == "NA" {
                windrow(&format!("triangles {shape} -f {{}}"), &[&file])
                    .assert_failure(1, &[fields[0], "not square"]);
                continue;
            }
            assert_eq!(
                ["triangles", "components"]
                    .map(|it| result(&format!("{it} {shape} --mode conveyor -f {{}}"), &[&file])),
                [
                    json!({"vertices": figure(1), "edges": figure(2), "triangles": figure(3)}),
                    json!({"vertices": figure(1), "components": figure(4), "largest": figure(5)}),
                ],
                "{fields:?} {shape}"
            );
        }
    }
}

#[test]
fn answers_match_the_published_ones() {
    let Some(data) = shared_data() else { return };
    let read = |name: &str| fs::read_to_string(data.join(name)).unwrap();
    for shape in shapes() {
        for (words, end) in [
            ("bfs --source 1", "BFS"),
            ("sssp --source 1", "SSSP"),
            ("components", "WCC"),
            ("pagerank --iterations 2", "PR"),
            ("cdlp --iterations 2", "CDLP"),
            ("lcc", "LCC"),
        ] {
            let found = output(&format!("{words} {shape}"), &data.join("ldbc/example-directed.e"));
            assert_close(
                found.split_whitespace(),
                &read(&format!("ldbc/example-directed-{end}")),
                0,
            );
        }
        let found = output(&format!("sssp --source 3 {shape}"), &data.join("bale_sparse100.mm"));
        assert_close(found.split_whitespace().skip(1).step_by(2), &read("bale_sparse100.dst"), 1);
    }
}

#[test]
fn generated_graphs_verify_alike_on_any_shape() {
    for kernel in KERNELS {
        let inputs: &[&str] = match kernel {
            "randperm" => &["-n 700"],
            _ => &[
                "--scale 8",
                "--scale 8 --graph er",
                "--scale 8 --graph geometric",
                "--stars 2,3,4",
            ],
        };
        for input in inputs {
            let shapes = ["--hops 1", "--hops 2 --layout block", "--hops 3 --layout hashed"];
            let results = shapes.map(|it| {
                result(
                    &format!("{kernel} {input} --pes 5 --pes-per-node 2 --buffer-bytes 200 {it}"),
                    &[],
                )
            });
            assert!(results.iter().all(|it| *it == results[0]), "{kernel} {input}");
        }
    }
}

#[test]
fn a_path_and_a_star_have_the_answers_that_they_must() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("g");
    for step in [0, 1] {
        fs::write(
            &file,
            String::from_iter((0..3000).map(|at| format!("{} {}\n", at * step, at + 1))),
        )
        .unwrap();
        let last = format!("\n3000\t{}\n", 1 + 2999 * step);
        for kernel in ["bfs", "sssp"] {
            assert!(
                output(&format!("{kernel} --pes 2 --buffer-bytes 200"), &file).ends_with(&last)
            );
        }
        assert_eq!(result("components --pes 3 -f {}", &[&file])["largest"], 3001);
    }
}

#[test]
fn names_stay_text_and_bad_input_is_one_message() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("g.csv");
    fs::write(&file, "from,to,cost\n=1+1,\"a\tb\",2\nx,=1+1,-3\nx,y,1\n").unwrap();
    let expected = "'=1+1\t1\n\"a\tb\"\t2\nx\t0\ny\t1\n";
    assert_eq!(output("bfs --pes 3 --source x", &file), expected);
    windrow("bfs --pes 3 --source z -f {}", &[&file])
        .assert_failure(1, &["g.csv has no vertex \"z\""]);
    windrow("sssp --pes 3 -f {}", &[&file]).assert_failure(1, &["g.csv:3:", "-3"]);
    windrow("bfs --pes 3 --scale 44", &[]).assert_failure(1, &["share of memory"]);
}

#[test]
fn answers_name_their_vertices_as_the_file_does() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("g.csv");
    fs::write(&file, "from,to,cost\na,b,1\nb,c,1\na,c,5\nd,c,1\nd,d,1\n").unwrap();
    for (words, expected) in [
        ("bfs --source a --parents", "a 0 a,b 1 a,c 1 a,d inf ,"),
        ("sssp --source a --parents", "a 0 a,b 1 a,c 2 b,d inf ,"),
        ("kcore", "a 2,b 2,c 2,d 1,"),
        ("lcc", "a 0.5,b 0.5,c 0.16666666666666666,d 0,"),
        ("lcc --undirected", "a 1,b 1,c 0.3333333333333333,d 0,"),
        ("cdlp --iterations 1", "a b,b a,c a,d d,"),
        ("pagerank --source b --iterations 1 --damping 0.5", "a 0,b 0.5,c 0.5,d 0,"),
    ] {
        assert_eq!(
            output(&format!("{words} --pes 3"), &file),
            expected.replace(' ', "\t").replace(',', "\n")
        );
    }
    let run = |words: &str| windrow(&format!("{words} --pes 2 --repeat 1 -f {{}}"), &[&file]);
    assert!(run("bfs --json").rows()[0]["setup_seconds"].as_f64() > Some(0.0));
    let unsettled = run("pagerank --tolerance 1e-9 --iterations 2");
    assert!(unsettled.status == Some(0) && unsettled.err.matches("still change").count() == 1);
    run("sssp --parents --mode direct").assert_failure(2, &["--parents needs --mode conveyor"]);
    assert!(run("pagerank --tolerance 0").err.contains("expected a number above 0"));
    run("pagerank --source z").assert_failure(1, &["g.csv has no vertex \"z\""]);
}

#[test]
fn graph500_prints_the_fields_of_its_specification() {
    let edges = shapes().map(|shape| {
        let outcome = windrow(&format!("graph500 --scale 7 --roots 5 {shape}"), &[]);
        let fields = Vec::from_iter(outcome.out.lines().filter_map(|line| line.split_once(": ")));
        let field = |name: &str| {
            fields.iter().find(|it| it.0 == name).expect(name).1.parse::<f64>().unwrap()
        };
        assert_eq!(["SCALE", "edgefactor", "NBFS"].map(field), [7.0, 16.0, 5.0], "{outcome:?}");
        assert!(field("construction_time") > 0.0);
        for kind in ["bfs", "sssp"] {
            assert_eq!(fields.iter().filter(|it| it.0.starts_with(kind)).count(), 21);
            assert!(
                ["min", "harmonic_mean", "max"]
                    .map(|it| field(&format!("{kind}_{it}_TEPS")))
                    .is_sorted()
            );
        }
        field("bfs_max_nedge")
    });
    let edges = Vec::from_iter(edges);
    assert!(edges.iter().all(|&it| it == edges[0] && (2000.0..=2048.0).contains(&it)), "{edges:?}");
    // A graph with fewer vertices than roots gets a search from each vertex.
    let tiny = result("graph500 --scale 1 --pes 3", &[]);
    assert!(tiny["roots"] == 2 && tiny["sssp_harmonic_mean_teps"].as_f64() > Some(0.0));
    windrow("graph500 --scale 0", &[]).assert_failure(1, &["no edge to search"]);
    windrow("graph500 --scale 44", &[]).assert_failure(1, &["share of memory"]);
}

#[test]
fn a_dash_reads_standard_input() {
    let script = r#"printf '1 2\n2 3\n7 8\n' | "$0" components --pes 3 --json -f -"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_windrow")]);
    let rows = crate::command::Running::start(&mut shell).finish().rows();
    assert_eq!(rows[0]["result"], json!({"vertices": 5, "components": 2, "largest": 3}));
}
