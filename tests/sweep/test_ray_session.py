from unittest.mock import Mock, patch

from shortcutbench.sweep.backends.ray_session import configure_ray, ray_session


def test_what_ray_says_of_a_node_stays_out_of_the_results(capsys):
    configure_ray()
    from ray._private.worker import listen_error_messages

    def hear(message):
        worker, stopped = Mock(), Mock()
        worker.gcs_error_subscriber.poll.return_value = (
            0,
            {"job_id": None, "error_message": message},
        )
        stopped.is_set.side_effect = [False, True]
        with patch("ray._private.worker._internal_kv_initialized", return_value=False):
            listen_error_messages(worker, stopped)
        return message in capsys.readouterr().out

    assert hear("Outside a session")
    with patch("ray.init"), patch("ray.shutdown"), ray_session():
        assert not hear("The node is lost")
