//! The one error with which `plain_data!` refuses a struct. `tests/compat` has what the macro accepts.

use std::fs;
use std::process::Command;

/// What the compiler prints for a program that defines `Visit` in this way, and uses it as an op.
fn errors(definition: &str) -> String {
    let (folder, test) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let program = format!(
        "windrow::plain_data! {{ {definition} }}
        impl windrow::queue::Op for Visit {{
            type State<'a> = ();
            type Sends = ();
            fn apply(self, _: &mut (), _: &mut windrow::queue::Outbox<()>) {{}}
        }}
        fn main() {{ windrow::run(|pe| windrow::Queue::<Visit>::new(pe.world()).map(drop)).unwrap() }}"
    );
    fs::write(folder.path().join("main.rs"), program).unwrap();
    // Cargo keeps the library beside this test. The newest build is of the present sources.
    let built = test.parent().unwrap();
    let files = fs::read_dir(built).unwrap().map(Result::unwrap);
    let libraries = files.filter(|file| {
        file.file_name()
            .to_str()
            .is_some_and(|it| it.starts_with("libwindrow-") && it.ends_with(".rlib"))
    });
    let library =
        libraries.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
    let mut compile = Command::new(std::path::Path::new(env!("CARGO")).with_file_name("rustc"));
    compile.args(["--edition=2024", "--emit=metadata", "main.rs", "-L"]).arg(built);
    compile.arg(format!("--extern=windrow={}", library.path().display()));
    String::from_utf8(compile.current_dir(&folder).output().unwrap().stderr).unwrap()
}

#[test]
fn a_struct_that_is_not_plain_data_gets_one_error_that_names_the_field_and_the_cure() {
    for (definition, words) in [
        ("struct Visit { depth: u8, name: String }", ["field `name` of `Visit`", "`BytesOp`"]),
        ("#[derive(Debug)] struct Visit(u64, Vec<u8>);", ["field `1`", "In place of `Vec<u8>`"]),
        ("struct Visit { is_new: bool }", ["field `is_new`", "use an integer"]),
        ("struct Visit { vertex: u64, depth: u32 }", ["after its field `depth`", "`[u8; 4]`"]),
        ("struct Visit { depth: u16, vertex: u64 }", ["after its field `depth`", "`[u8; 6]`"]),
        ("struct Visit { at: [(u8, u8); 2], to: &'static str }", ["field `at`", "an array"]),
        (
            "#[cfg_attr(unix, derive(Debug))] struct Visit { a: u32, #[cfg(false)] b: u32, c: u64 }",
            ["after its field `a`", "`[u8; 4]`"],
        ),
        ("#[repr(align(32))] struct Visit(u64);", ["after its field `0`", "`[u8; 24]`"]),
    ] {
        let text = errors(definition);
        let is_error = |line: &&str| line.starts_with("error") && !line.contains("aborting");
        let [error] = Vec::from_iter(text.lines().filter(is_error))[..] else { panic!("{text}") };
        assert!(words.iter().all(|word| error.contains(word)), "{words:?} in {text}");
        assert!(text.lines().count() < 24, "{text}");
    }
}

#[test]
fn a_nested_struct_that_is_not_even_copy_is_named_in_the_first_error() {
    let text = errors("struct Visit { span: std::ops::Range<u64> }");
    assert!(
        text.lines().next().unwrap().contains("field `span` of `Visit` is not plain"),
        "{text}"
    );
}
