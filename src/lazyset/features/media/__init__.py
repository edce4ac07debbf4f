"""Images, audio, video and PDFs: stored as a file's bytes or its path, and decoded when a row's field is read."""
