"""Running probes on checkpoints. `import vaeprobe` re-exports what is public."""
