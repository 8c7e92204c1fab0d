//! What `plain_data!` accepts, and the one error with which it refuses the rest.
#![forbid(unsafe_code)]

use std::fs;
use std::process::Command;

use windrow::bytemuck::{Pod, Zeroable, bytes_of};

windrow::plain_data! {
    /// Attributes and visibilities are kept.
    #[derive(Debug, Default, PartialEq)]
    pub(crate) struct Named {
        /// A field's documentation.
        pub first: u8,
        #[cfg(false)]
        absent: String,
        rest: [u8; 3],
        r#type: u32,
    }
    struct Nested(pub Named, [f32; 2],);
    struct Unit;
    #[derive(Debug, PartialEq)]
    #[repr(packed)]
    struct Packed { small: u8, large: u64 }
    #[repr(align(16))]
    struct Aligned([u64; 2]);
    #[cfg(false)]
    struct Absent(String);
}

windrow::plain_data! {
    #[repr(packed)]
    struct Generic<T> { value: T }
    struct WithAttribute(#[allow(unused)] u16);
}

macro_rules! forwarded {
    ($(#[$attribute:meta])* $name:ident: $type:ty; $item:item) => {
        windrow::plain_data! { $(#[$attribute])* struct $name { value: $type } }
        windrow::plain_data! { $item }
    };
}
forwarded! { #[derive(Debug)] FromParts: u32; struct FromItem(u64); }

#[test]
fn every_form_of_struct_is_plain_data() {
    fn size<T: Pod>() -> usize {
        bytes_of(&T::zeroed()).len()
    }
    assert_eq!(
        [size::<Nested>(), size::<Unit>(), size::<Packed>(), size::<Aligned>()],
        [16, 0, 9, 16]
    );
    assert_eq!([size::<Generic<u32>>(), size::<WithAttribute>()], [4, 2]);
    assert_eq!([size::<FromParts>(), size::<FromItem>()], [4, 8]);
    let named = Named { first: 1, rest: [2, 3, 4], ..Zeroable::zeroed() };
    assert_eq!(bytes_of(&named), [1, 2, 3, 4, 0, 0, 0, 0]);
}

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
        ("#[repr(align(32))] struct Visit(u64);", ["after its field `0`", "`[u8; 24]`"]),
    ] {
        let text = errors(definition);
        let is_error = |line: &&str| line.starts_with("error") && !line.contains("aborting");
        let [error] = Vec::from_iter(text.lines().filter(is_error))[..] else { panic!("{text}") };
        assert!(words.iter().all(|word| error.contains(word)), "{words:?} in {text}");
        assert!(text.lines().count() < 24, "{text}");
    }
}
