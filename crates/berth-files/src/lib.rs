//! Users' files and typed values, read as people save them and written whole.
