//! Enumerations whose members have a spelling in IR text.

macro_rules! keywords {
    ($($(#[$doc:meta])* pub enum $enumeration:ident { $($(#[$mark:meta])* $member:ident $name:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub enum $enumeration { $($(#[$mark])* $member,)* }

        impl $enumeration {
            pub const ALL: &[$enumeration] = &[$($enumeration::$member,)*];

            pub fn name(self) -> &'static str {
                match self { $($enumeration::$member => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<$enumeration> {
                match name { $($name => Some($enumeration::$member),)* _ => None }
            }
        }
    )*};
}
