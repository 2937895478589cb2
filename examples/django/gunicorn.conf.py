workers = 2
threads = 200  # One worker may accept all of a burst, and a request that waits for a lease holds its thread.
preload_app = True
control_socket_disable = True  # It would be a file in the home folder.
